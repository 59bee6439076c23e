"""Find a public set's files in its folder. What is missing is unpacked from archives there, or else downloaded."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from PIL import Image

from jaguar_utils.datasets.sources import Files, Part, PublicSet
from jaguar_utils.manifest.cells import PICTURES
from jaguar_utils.manifest.file_search import walk
from jaguar_utils.runtime.archives import ARCHIVES, UnusableFileError, download, unpack
from jaguar_utils.runtime.errors import DISK_FULL, UserError, count, first_few
from jaguar_utils.runtime.files import check_writable, file_digest
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.runtime.store_size import in_units

UNFINISHED = ".unfinished"  # where files are written until they are known to be whole
UNPACKED, DOWNLOADED = "unpacked", "downloaded"  # the subfolders that are ours to write in
ELSEWHERE = "set JAGUAR_DATA to another folder"


def _paths(folder: Path) -> list[Path]:
    """Every file at any depth, but for the hidden ones."""
    return [folder / path for path in walk(folder) if "/." not in f"/{path}"] if folder.is_dir() else []


def _whole_copy(part: Part, folder: Path, earlier: Files) -> Files | None:
    return next(filter(part.is_whole, part.copies(_paths(folder), earlier).values()), None)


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
    files.rename(place)


def _unpack_next(folder: Path, done: set[str]) -> bool:
    """Unpack one archive in the folder whose digest is not among those `done`. False if there is none."""
    archives = {file_digest(path): path for path in _paths(folder) if path.name.lower().endswith(ARCHIVES)}
    if not (waiting := [digest for digest in archives if digest not in done]):
        return False
    archive = archives[waiting[0]]
    announce(f"Unpacking {archive.name}")
    with _scratch(folder) as scratch:
        try:
            unpack(archive, scratch / "files")
        except UnusableFileError as error:
            fix = "Replace it with a good copy, or with its files. If you delete it, the rest is downloaded."
            raise UserError(f"{archive}: cannot be used, because {error}. {fix}") from error
        _move(scratch / "files", folder / UNPACKED / waiting[0][:8])
    done.add(waiting[0])
    return True


def _download_from(address: str, part: Part, folder: Path, earlier: Files) -> Files:
    with _scratch(folder) as scratch:
        file, unpacked = scratch / part.file_name, scratch / "files"
        download(address, file, part.size)
        if file.name.endswith(ARCHIVES):
            unpack(file, unpacked)
        else:
            _move(file, unpacked / file.name)
        copy = max(part.copies(_paths(unpacked), earlier).values(), key=len, default={})
        if not part.is_whole(copy):
            raise UnusableFileError(f"it is not the published file: {_difference(part, copy)}")
        place = folder / DOWNLOADED / part.description.replace(" ", "-")
        _move(unpacked, place)
    return {name: place / path.relative_to(unpacked) for name, path in copy.items()}


def _download(part: Part, folder: Path, earlier: Files) -> Files:
    failures = []
    for address in part.addresses:
        announce(f"Downloading the {part.description} ({in_units(part.size)}) from {address}")
        try:
            return _download_from(address, part, folder, earlier)
        except UnusableFileError as error:
            announce(f"That failed: {error}.")
            failures.append(f"- {address}: {error}.")
    fix = (
        f"Check the connection, and run the same command again. Or download the file yourself, and put it in {folder}."
    )
    raise UserError("\n".join([f"The {part.description} cannot be downloaded.", *failures, fix]))


def _refuse_damaged_copy(part: Part, folder: Path, earlier: Files) -> None:
    """The user's own copy is never passed over for a download. One that was downloaded is simply replaced."""
    own = (path for path in _paths(folder) if not path.is_relative_to(folder / DOWNLOADED))
    if copy := max(part.copies(own, earlier).values(), key=len, default=None):
        problem = f"the copy of the {part.description} is not whole: {_difference(part, copy)}"
        fix = (
            f"Put a whole copy in {folder}. Or move this one, and any archive of it, elsewhere: it is then downloaded."
        )
        raise UserError(f"{min(copy.values())} and the files beside it: {problem}. {fix}")


def _announce_download(source: PublicSet, folder: Path) -> None:
    size = in_units(sum(part.size for part in source.parts))
    announce(f"This study needs {source.title}: {size} in all, kept in {folder}. JAGUAR_DATA moves that.")
    announce(f"Credit: {source.credit}.\nLicence: {source.licence}.")


def _complete(source: PublicSet, folder: Path) -> Files:
    files: Files = {}
    unpacked: set[str] = set()
    announced = False
    for part in source.parts:
        copy = _whole_copy(part, folder, files)
        while not copy and _unpack_next(folder, unpacked):
            copy = _whole_copy(part, folder, files)
        if not copy:
            _refuse_damaged_copy(part, folder, files)
            if not announced:
                _announce_download(source, folder)
                announced = True
            copy = _download(part, folder, files)
        files |= copy
    return files


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        announce(f"Waiting for another command, which is getting the files into {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def fetch_files(source: PublicSet, folder: Path) -> Files:
    """The set's files, each checked against the published content. The folder's own files are never changed."""
    with suppress(FileNotFoundError):  # another command is moving them into place
        if files := files_at_hand(source, folder):
            return files
    check_writable(folder, f"The files of {source.title} are to be unpacked or downloaded there. Else {ELSEWHERE}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            return _complete(source, folder)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        needed = in_units(2 * sum(part.size for part in source.parts))
        fix = f"Make room for {needed}, or {ELSEWHERE}. Then run the same command again."
        raise UserError(f"{folder}: the disk is too full for {source.title}. {fix}") from error
