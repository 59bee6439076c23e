"""Getting a public set, from a local server or from a copy, and every way in which that can fail."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from public_files import jpeg, tar, write_files, zipped

from helpers import blocks
from jaguar_utils.datasets import public as reading
from jaguar_utils.datasets.fetching import UNFINISHED
from jaguar_utils.runtime import parallel
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.files import data_folder

PHOTOS = "atrw_reid_test.tar.gz"
BOTH_ADDRESSES = (f"/first/{PHOTOS}", f"/second/{PHOTOS}")
A_PHOTO = "test/000210.jpg"


def read(name="atrw"):
    """Each photo's labels and bytes, by its name."""
    manifest = reading.read_public_set(name, None)
    table = manifest.table.assign(path=[manifest.locate(path).read_bytes() for path in manifest.table["path"]])
    return table.to_dict("records")


def visible_files(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


@pytest.fixture
def expected(tmp_path, monkeypatch, public):
    with monkeypatch.context() as patch:
        patch.setenv("JAGUAR_DATA", str(tmp_path / "clean"))
        write_files(public.files["atrw"], tmp_path / "clean/atrw")
        return read()


def test_the_size_credit_and_licence_come_before_the_first_request(server, monkeypatch, expected):
    said = []
    monkeypatch.setattr(parallel, "listeners", [lambda text: said.append((len(server.requests), text))])
    assert read() == expected
    first = " ".join(text for requests, text in said if not requests)
    assert all(words in first for words in ("236", "MakerCollider", "CC BY-NC-SA 4.0"))
    assert len(server.requests) == 5


def test_the_nyala_are_said_to_have_no_licence(capsys):
    assert len(read("nyala")) == 24
    assert "Licence: none is stated" in capsys.readouterr().err


def test_a_second_use_downloads_and_says_nothing(server, capsys):
    first = read()
    server.requests.clear()
    capsys.readouterr()
    assert (read(), server.requests, capsys.readouterr().err) == (first, [], "")


def test_progress_is_shown_even_if_the_server_gives_no_size(server, monkeypatch, capsys):
    server.sized = False
    monkeypatch.setattr(parallel, "_bar_options", lambda: {"mininterval": 0})
    read("nyala")
    (body,) = (body for path, body in server.files.items() if "d58c9b5" in path)
    kilobytes = re.findall(r"([\d.]+)k/500M", capsys.readouterr().err)
    assert float(kilobytes[-1]) == pytest.approx(len(body) / 1000, rel=0.01)


def test_two_commands_at_once_download_each_file_once(server, expected):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(read, ["atrw", "atrw"])) == [expected, expected]
    assert len(server.requests) == 5


def other_photo(public):
    files = {name: data for name, data in public.files["atrw"].items() if name.startswith("test/")}
    return files | {A_PHOTO: jpeg(blocks(77))}


FAILURES = {
    "absent": (lambda body, public: None, "the server answers 404"),
    "truncated": (lambda body, public: body[: len(body) // 2], "damaged or incomplete"),
    "a login page": (lambda body, public: b"<html>Sign in</html>", "damaged or incomplete"),
    "another photo": (lambda body, public: tar(other_photo(public)), "not the published file"),
    "no photos": (lambda body, public: tar({"README": b"Moved"}), "0 files, and there should be 30"),
    "dots": (lambda body, public: tar({"../../../escaped": b"x"}), "outside its folder"),
    "backslashes": (lambda body, public: tar({"a\\..\\..\\escaped": b"x"}), "outside its folder"),
    "absolute": (lambda body, public: tar({str(public.folder / "escaped"): b"x"}), "outside its folder"),
    "link": (lambda body, public: tar({"up": str(public.folder), "up/escaped": b"x"}), "outside its folder"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_bad_download_names_its_cause_and_a_second_try_works(failure, server, public, expected, tmp_path):
    spoil, cause = FAILURES[failure]
    good = dict(server.files)
    spoiled = spoil(good[BOTH_ADDRESSES[0]], public)
    server.files = {path: body for path, body in (good | dict.fromkeys(BOTH_ADDRESSES, spoiled)).items() if body}
    with pytest.raises(UserError, match=f"(?s)/first/.*{cause}.*/second/.*{cause}"):
        read()
    assert not [*tmp_path.rglob("*escaped"), *public.folder.rglob(UNFINISHED), *public.folder.rglob("000210.jpg")]

    server.files, server.requests = good, []
    assert read() == expected
    assert server.requests == [BOTH_ADDRESSES[0]]


@pytest.mark.parametrize(("sized", "cause"), [(True, "cut off"), (False, "damaged or incomplete")])
def test_a_download_that_is_cut_off_is_not_kept(sized, cause, server, expected):
    server.sized, server.cut_off = sized, {*BOTH_ADDRESSES}
    with pytest.raises(UserError, match=cause):
        read()
    server.cut_off = set()
    assert read() == expected


def test_the_second_address_is_used_if_the_first_fails(server, expected):
    server.cut_off = {BOTH_ADDRESSES[0]}
    assert read() == expected
    assert server.requests[-2:] == [*BOTH_ADDRESSES]


def test_no_network_gives_a_message_and_no_traceback(jaguar, monkeypatch, public):
    source = reading.PUBLIC_SETS["nyala"]
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))  # which does not listen
        part = replace(source.parts[0], addresses=(f"http://127.0.0.1:{closed.getsockname()[1]}/nyala.tar.gz",))
        patch.setitem(reading.PUBLIC_SETS, "nyala", replace(source, parts=(part,)))
        status, printed = jaguar("check", "nyala")
    assert status == 2
    assert "no connection" in printed and f"put it in {public.folder / 'nyala'}" in printed
    assert jaguar("check", "nyala")[0] == 0


@pytest.mark.parametrize("packed", [False, True], ids=["downloading", "unpacking"])
def test_a_full_disk_is_named_and_a_second_try_works(packed, public, expected):
    resource = pytest.importorskip("resource")
    write_files({"all.zip": zipped(public.files["atrw"])} if packed else {}, public.folder / "atrw")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(UserError, match=r"disk is too full.*JAGUAR_DATA"), pytest.MonkeyPatch.context() as patch:
            patch.setattr("jaguar_utils.datasets.fetching.announce", lambda text: None)  # pytest's log is a file too
            read()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not (public.folder / "atrw" / UNFINISHED).exists()
    assert read() == expected


def test_what_a_killed_run_left_is_not_used(public, expected):
    write_files({A_PHOTO: b"half", PHOTOS: b"half"}, public.folder / "atrw" / UNFINISHED)
    assert read() == expected


COPIES = {
    "deep": lambda files: {f"a/Amur Tigers/{name}": data for name, data in files.items()},
    "flat, in capitals": lambda files: {name.rpartition("/")[2].upper(): data for name, data in files.items()},
    "from Windows": lambda files: files | {"reid_list_train.csv": files["reid_list_train.csv"].replace(b"\n", b"\r\n")},
    "from a Mac": lambda files: files | {"._all.tar.gz": b"x", "__MACOSX/test/._000210.jpg": b"x"},
    "beside photos of the same names": lambda files: files | {"pose/000210.jpg": jpeg(blocks(77))},
    "beside a broken archive that is not needed": lambda files: files | {"detection.tar.gz": b"half"},
    "a tar": lambda files: {"downloads/tigers.TGZ": tar({f"./{name}": data for name, data in files.items()})},
    "a zip": lambda files: {"archive.zip": zipped(files)},
    "a tar in a zip": lambda files: {"archive.zip": zipped({"inner.tar.gz": tar(files)})},
    "half unpacked": lambda files: {"all.tar.gz": tar(files), A_PHOTO: files[A_PHOTO][:100]},
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_copy_that_lies_there_is_used_and_left_as_it_is(copy, server, public, expected):
    write_files(COPIES[copy](public.files["atrw"]), public.folder / "atrw")
    before = visible_files(public.folder)
    assert read() == expected
    assert not server.requests
    assert before.items() <= visible_files(public.folder).items()


def test_an_unpacked_copy_needs_no_writing(public):
    written = write_files(public.files["atrw"], public.folder / "atrw")
    read()
    assert {file for file in public.folder.rglob("*") if file.is_file()} == {*written}


def test_only_what_a_copy_lacks_is_downloaded(server, public, expected):
    write_files(public.files["atrw"], public.folder / "atrw")
    (public.folder / "atrw/gt_test_plain.json").unlink()
    assert read() == expected
    assert server.requests == ["/first/gt_test_plain.json"]


DAMAGE = {
    "a photo is gone": (A_PHOTO, lambda data: None, "29 files, and there should be 30"),
    "a photo is cut short": (A_PHOTO, lambda data: data[:700], "000210.jpg cannot be read"),
    "a photo is another": (A_PHOTO, lambda data: jpeg(blocks(77)), "differs from the published"),
    "a label is changed": ("reid_list_train.csv", lambda data: b"2" + data[1:], "differs from the published"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_copy_that_differs_is_refused(damage, server, public):
    name, spoil, cause = DAMAGE[damage]
    files = public.files["atrw"] | {name: spoil(public.files["atrw"][name])}
    write_files({name: data for name, data in files.items() if data}, public.folder / "atrw")
    with pytest.raises(UserError, match=cause):
        read()
    assert not server.requests


@pytest.mark.parametrize("pack", [tar, zipped])
def test_a_damaged_archive_of_the_users_is_kept_and_a_good_one_then_works(pack, public, expected):
    name, good = "all.zip" if pack is zipped else "all.tar.gz", pack(public.files["atrw"])
    (archive,) = write_files({name: good[:-2000]}, public.folder / "atrw")
    with pytest.raises(UserError, match=f"{name}: .*damaged"):
        read()
    assert visible_files(public.folder) == {archive: good[:-2000]}
    archive.write_bytes(good)
    assert read() == expected


@pytest.mark.parametrize("packed", [False, True], ids=["downloaded", "unpacked"])
def test_a_photo_that_is_lost_later_comes_back_from_where_it_came(packed, server, public, expected):
    write_files({"all.zip": zipped(public.files["atrw"])} if packed else {}, public.folder / "atrw")
    read()
    next(public.folder.rglob("000210.jpg")).unlink()
    server.requests.clear()
    assert read() == expected
    assert server.requests == ([] if packed else [BOTH_ADDRESSES[0]])


ZIPS = {
    "damaged": lambda good: good[:100] + good[3000:],
    "cannot read": lambda good: good.replace(b"\x14\x00\x00\x00\x08\x00", b"\x14\x00\x00\x00\x09\x00"),  # Deflate64
    "password": lambda good: good.replace(b"\x14\x00\x00\x00\x08\x00", b"\x14\x00\x01\x00\x08\x00"),
}


@pytest.mark.parametrize("cause", ZIPS)
def test_a_zip_that_cannot_be_opened_is_named(cause, public):
    write_files({"all.zip": ZIPS[cause](zipped(public.files["atrw"]))}, public.folder / "atrw")
    with pytest.raises(UserError, match=f"all.zip: .*{cause}"):
        read()


def test_a_zip_cannot_write_outside_its_folder(public, tmp_path):
    write_files({"all.zip": zipped({"../../../escaped": b"x"})}, public.folder / "atrw")
    with pytest.raises(UserError, match="outside its folder"):
        read()
    assert not [*tmp_path.rglob("escaped")]


def test_the_default_folder_is_not_the_cache(monkeypatch):
    from platformdirs import user_data_path

    monkeypatch.delenv("JAGUAR_DATA")
    assert data_folder() == user_data_path("jaguar-utils")
