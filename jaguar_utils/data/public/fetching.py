"""Find a public set's files in its folder. What is missing is unpacked from archives there, or else downloaded."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from PIL import Image
from platformdirs import user_data_path

from jaguar_utils.data.cells import PICTURES
from jaguar_utils.data.file_search import walk
from jaguar_utils.data.public.sources import Files, Part, PublicSet
from jaguar_utils.runtime.archives import ARCHIVES, UnusableFileError, download, unpack
from jaguar_utils.runtime.errors import DISK_FULL, UserError, count, first_few
from jaguar_utils.runtime.files import check_writable, file_digest
from jaguar_utils.runtime.parallel import announce
from jaguar_utils.runtime.store_size import in_units

UNFINISHED = ".unfinished"  # where files are written until they are known to be whole
ELSEWHERE = "set JAGUAR_DATA to another folder"


def data_folder() -> Path:
    """Where the public sets are kept: `JAGUAR_DATA`, or else the user's folder for programs' data."""
    return Path(os.environ.get("JAGUAR_DATA") or user_data_path("jaguar-utils")).expanduser().absolute()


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
        return f"there are {count(len(files), 'file')}, and there should be {part.count:,}"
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


def _unpacked_at(archive: Path, folder: Path) -> Path:
    """Named after its content, so that an archive is unpacked once, and a mended one again."""
    return folder / "unpacked" / f"{archive.name.partition('.')[0][:24]}-{file_digest(archive)[:8]}"


def _move(unpacked: Path, place: Path) -> None:
    place.parent.mkdir(exist_ok=True)
    unpacked.rename(place)


def _unpack_next(folder: Path) -> bool:
    """Unpack one archive that lies in the folder and has not been unpacked yet. False if there is none."""
    for archive in _paths(folder):
        if archive.name.lower().endswith(ARCHIVES) and not (place := _unpacked_at(archive, folder)).exists():
            announce(f"Unpacking {archive.name}")
            with _scratch(folder) as scratch:
                try:
                    unpack(archive, scratch / "files")
                except UnusableFileError as error:
                    fix = "Replace it with a good copy. Or delete it, and what is missing will be downloaded."
                    raise UserError(f"{archive}: cannot be used, because {error}. {fix}") from error
                _move(scratch / "files", place)
            return True
    return False


def _download_from(address: str, part: Part, folder: Path, earlier: Files) -> None:
    with _scratch(folder) as scratch:
        file, unpacked = scratch / part.file_name, scratch / "files"
        download(address, file, part.size)
        place = _unpacked_at(file, folder)
        if file.name.endswith(ARCHIVES):
            unpack(file, unpacked)
        else:
            _move(file, unpacked / file.name)
        copy = max(part.copies(_paths(unpacked), earlier).values(), key=len, default={})
        if not part.is_whole(copy):
            raise UnusableFileError(f"it is not the published file: {_difference(part, copy)}")
        shutil.rmtree(place, ignore_errors=True)  # an earlier download, whose files have been deleted
        _move(unpacked, place)


def _download(part: Part, folder: Path, earlier: Files) -> None:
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


def _complete(source: PublicSet, folder: Path) -> Files:
    files: Files = {}
    announced = False
    for part in source.parts:
        while not (copy := _whole_copy(part, folder, files)) and _unpack_next(folder):
            pass
        if not copy and (damaged := part.copies(_paths(folder), files)):
            place = max(damaged, key=lambda place: len(damaged[place]))
            problem = f"its copy of the {part.description} is not whole: {_difference(part, damaged[place])}"
            raise UserError(f"{place}: {problem}. Move that copy out of {folder}, and it will be downloaded again.")
        if not copy:
            if not announced:
                size = in_units(sum(part.size for part in source.parts))
                announce(f"This study needs {source.title}: {size} in all, kept in {folder}. JAGUAR_DATA moves that.")
                announce(f"Credit: {source.credit}.\nLicence: {source.licence}.")
                announced = True
            _download(part, folder, files)
        files |= copy or _whole_copy(part, folder, files) or {}
    return files


def fetch_files(source: PublicSet, folder: Path) -> Files:
    """The set's files, each checked against the published content. The folder's own files are never changed."""
    if files := files_at_hand(source, folder):
        return files
    check_writable(folder, f"The files of {source.title} are to be unpacked or downloaded there. Else {ELSEWHERE}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # a second command waits here, and then finds the files
            return _complete(source, folder)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        needed = in_units(2 * sum(part.size for part in source.parts))
        fix = f"Make room for {needed}, or {ELSEWHERE}. Then run the same command again."
        raise UserError(f"{folder}: the disk is too full for {source.title}. {fix}") from error
