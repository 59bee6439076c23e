import threading

import pytest

from jaguar_utils.runtime.parallel import from_both_ends


def test_two_threads_start_at_the_two_ends_and_do_each_item_once():
    both, started = threading.Barrier(2, timeout=30), []

    def work(item):
        started.append(item)
        if item in (0, 6):
            both.wait()
        return item * 10

    assert from_both_ends(work, range(7)) == [0, 10, 20, 30, 40, 50, 60]
    assert (sorted(started[:2]), sorted(started)) == ([0, 6], list(range(7)))


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_nothing_starts_after_a_failure(error):
    both, failed, started, threads = threading.Barrier(2, timeout=30), threading.Event(), [], []

    def work(item):
        started.append(item)
        both.wait()
        if item == 0:
            raise error
        threads.append(threading.current_thread())
        failed.wait(0.3)

    with pytest.raises(error):
        from_both_ends(work, range(7))
    failed.set()
    for thread in threads:
        thread.join()
    assert sorted(started) == [0, 6]


def test_an_error_in_the_other_thread_is_raised_in_this_one():
    both = threading.Barrier(2, timeout=30)
    with pytest.raises(ZeroDivisionError):
        from_both_ends(lambda item: (both.wait(), 1 / item), [1, 0])
