import pytest
from hypothesis import settings

from helpers import write_photos
from jaguar_utils.curation import opening as photos

DINOV2_STEPS = {"checks_masks": photos.check_masks, "infers_sides": photos.infer_sides}

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_store(tmp_path_factory, monkeypatch):
    """Every test starts with a store of its own, and none of the user's settings."""
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.mktemp("store")))
    monkeypatch.delenv("JAGUAR_STUDY", raising=False)


@pytest.fixture(scope="session", autouse=True)
def no_dinov2():
    """Running DINOv2 on every test's coloured squares would take minutes, and finds no side in them.

    It lasts for the whole run, so that it also holds for the fixtures that several tests share.
    """
    with pytest.MonkeyPatch.context() as patch:
        for step in DINOV2_STEPS.values():
            patch.setattr(photos, step.__name__, lambda table, *_: (table, []))
        yield


@pytest.fixture(autouse=True)
def dinov2_if_marked(request, monkeypatch):
    for marker, step in DINOV2_STEPS.items():
        if request.node.get_closest_marker(marker):
            monkeypatch.setattr(photos, step.__name__, step)


@pytest.fixture(autouse=True)
def no_vector_figures(request, monkeypatch):
    """Drawing them would take most of the time of a small audit. Only these tests look at them."""
    if not request.path.match("golden/*") and request.path.name not in ("test_thesis.py", "test_interruptions.py"):
        monkeypatch.setattr("jaguar_utils.present.thesis.figures", lambda audit: {})


@pytest.fixture
def manifest(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture
def jaguar(monkeypatch, capsys):
    """Runs the command, and returns its status and everything that it printed."""
    from jaguar_utils.cli import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["jaguar", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def shared_store(empty_store, tmp_path_factory, monkeypatch):
    """One store for the tests that are about labels, so that the same photos are decoded only once."""
    monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path_factory.getbasetemp() / "shared-store"))
