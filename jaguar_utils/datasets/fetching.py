"""Find a public set's files in its folder. What is missing is unpacked from archives there, or else downloaded."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout
from PIL import Image

from jaguar_utils.datasets.sources import Files, Part, PublicSet
from jaguar_utils.manifest.cells import PICTURES
from jaguar_utils.manifest.file_search import walk
from jaguar_utils.runtime.archives import ARCHIVES, UnusableFileError, download, unpack
from jaguar_utils.runtime.errors import DISK_FULL, UserError, count, first_few
from jaguar_utils.runtime.files import check_writable, file_digest, move
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.runtime.store_size import in_units

UNFINISHED = ".unfinished"  # where files are written until they are known to be whole
# The subfolders that are ours to write in.
UNPACKED = "unpacked"
DOWNLOADED = "downloaded"
ELSEWHERE = "set JAGUAR_DATA to another folder"


def _paths(folder: Path) -> list[Path]:
    """Every file at any depth, but for the hidden ones."""
    return [folder / path for path in walk(folder) if "/." not in f"/{path}"] if folder.is_dir() else []


def _whole_copy(part: Part, folder: Path, earlier: Files) -> Files | None:
    copies = part.copies(_paths(folder), earlier)
    return next(filter(part.is_whole, copies), None)


def files_at_hand(source: PublicSet, folder: Path) -> Files | None:
    """The set's files, if all of them lie unpacked in the folder. Nothing is written."""
    files: Files = {}
    for part in source.parts:
        if (copy := _whole_copy(part, folder, files)) is None:
            return None
        files |= copy
    return files


def _is_readable(file: Path) -> bool:
    try:
        with Image.open(file) as photo:
            photo.load()
    except OSError:
        return False
    return True


def _difference(part: Part, files: Files) -> str:
    """How these files differ from the published ones, as far as one digest and the files themselves can tell."""
    if len(files) != part.count:
        return f"it has {count(len(files), 'file')}, and there should be {part.count:,}"
    if broken := [name for name, file in files.items() if name.endswith(PICTURES) and not _is_readable(file)]:
        return f"{first_few(broken, 3)} cannot be read"
    return "the content differs from the published one"


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """An empty folder, which is removed afterwards. So is whatever a run that was killed left there."""
    scratch = folder / UNFINISHED
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _move(files: Path, place: Path) -> None:
    """Put these in the place of what an earlier run made from the same file."""
    shutil.rmtree(place, ignore_errors=True)
    place.parent.mkdir(exist_ok=True)
    move(files, place)


def _unpack_beside(archive: Path, folder: Path) -> None:
    announce(f"Unpacking {archive.name}")
    with _scratch(folder) as scratch:
        try:
            unpack(archive, scratch)
        except UnusableFileError as error:
            fix = "Replace it with a good copy, or with its files. If you delete it, the rest is downloaded."
            raise UserError(f"{archive}: cannot be used, because {error}. {fix}") from error
        _move(scratch, folder / UNPACKED / file_digest(archive)[:8])


def _local_copy(part: Part, folder: Path, earlier: Files, unpacked: set[str]) -> Files | None:
    """A whole copy, for which archives are unpacked one by one. `unpacked` gathers their digests, so none is twice."""
    while not (copy := _whole_copy(part, folder, earlier)):
        archives = (path for path in _paths(folder) if path.name.lower().endswith(ARCHIVES))
        archive = next((path for path in archives if file_digest(path) not in unpacked), None)
        if not archive:
            return None
        _unpack_beside(archive, folder)
        unpacked.add(file_digest(archive))
    return copy


def _download_from(address: str, part: Part, folder: Path, earlier: Files) -> Files:
    place = folder / DOWNLOADED / part.description.replace(" ", "-")
    with _scratch(folder) as scratch:
        file = scratch / part.file_name
        download(address, file, part.size)
        if file.name.endswith(ARCHIVES):
            unpack(file, scratch)
            file.unlink()
        copy = max(part.copies(_paths(scratch), earlier), key=len, default={})
        if not part.is_whole(copy):
            raise UnusableFileError(f"it is not the published file: {_difference(part, copy)}")
        _move(scratch, place)
    return {name: place / path.relative_to(scratch) for name, path in copy.items()}


def _download(part: Part, folder: Path, earlier: Files) -> Files:
    failures = ""
    for address in part.addresses:
        announce(f"Downloading the {part.description} ({in_units(part.size)}) from {address}")
        try:
            return _download_from(address, part, folder, earlier)
        except UnusableFileError as error:
            announce(f"That failed: {error}.")
            failures += f"- {address}: {error}.\n"
    raise UserError(
        f"The {part.description} cannot be downloaded.\n{failures}"
        f"Check the connection, and run the same command again. Or download the file yourself, and put it in {folder}."
    )


def _refuse_damaged_copy(part: Part, folder: Path, earlier: Files) -> None:
    """The user's own copy is never passed over for a download. One that was downloaded is simply replaced."""
    users_files = [path for path in _paths(folder) if not path.is_relative_to(folder / DOWNLOADED)]
    if copies := part.copies(users_files, earlier):
        copy = max(copies, key=len)
        raise UserError(
            f"{min(copy.values())} and the files beside it: the copy of the {part.description} is not whole: "
            f"{_difference(part, copy)}. Put a whole copy in {folder}. "
            "Or move this one, and any archive of it, elsewhere: it is then downloaded."
        )


def _complete(source: PublicSet, folder: Path) -> Files:
    files: Files = {}
    unpacked: set[str] = set()
    announce_once = cache(announce)
    for part in source.parts:
        copy = _local_copy(part, folder, files, unpacked)
        if not copy:
            _refuse_damaged_copy(part, folder, files)
            announce_once(
                f"This study needs {source.title}: {in_units(source.size)} in all, kept in {folder}. "
                f"JAGUAR_DATA moves that.\nCredit: {source.credit}.\nLicence: {source.licence}."
            )
            copy = _download(part, folder, files)
        files |= copy
    return files


def _lock(folder: Path) -> AcquireReturnProxy:
    lock = FileLock(folder / ".lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        announce(f"Waiting for another command, which is getting the files into {folder}.")
        return lock.acquire()


def fetch_files(source: PublicSet, folder: Path) -> Files:
    """The set's files, each checked against the published content. The folder's own files are never changed."""
    with suppress(FileNotFoundError):  # another command is moving them into place
        if files := files_at_hand(source, folder):
            return files
    check_writable(folder, f"The files of {source.title} are to be unpacked or downloaded there. Else {ELSEWHERE}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            return _complete(source, folder)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        fix = f"Make room for {in_units(2 * source.size)}, or {ELSEWHERE}. Then run the same command again."
        raise UserError(f"{folder}: the disk is too full for {source.title}. {fix}") from error
