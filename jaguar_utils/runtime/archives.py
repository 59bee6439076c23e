"""Download a file, and unpack an archive without letting it write outside its folder."""

import errno
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from tqdm.utils import CallbackIOWrapper

from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import progress_bar

ARCHIVES = (".tar.gz", ".tgz", ".tar", ".tar.xz", ".zip")
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)
CHUNK = 2**16  # bytes


class UnusableFileError(UserError):
    """A file that did not arrive whole, or is not what it should be. The message is a clause with the cause."""


def download(address: str, file: Path, size: int) -> None:
    """Save the file at this address, and show the progress towards its expected `size` in bytes."""
    import pooch
    import requests

    # pooch's own bar counts whole chunks, and stands still if the server gives no size, as GitHub does.
    with file.open("wb") as stream, progress_bar(file.name[-30:], size, 0, "B", unit_scale=True) as bar:
        try:
            pooch.HTTPDownloader(chunk_size=CHUNK)(address, CallbackIOWrapper(bar.update, stream, "write"), pooch=None)
        except requests.HTTPError as error:
            raise UnusableFileError(f"the server answers {error.response.status_code}") from error
        except (requests.exceptions.SSLError, requests.exceptions.ProxyError) as error:
            raise UnusableFileError("a proxy, or the server's certificate, stops the connection") from error
        except requests.RequestException as error:
            began = stream.tell() or isinstance(error, requests.exceptions.ChunkedEncodingError)
            cause = "the download was cut off" if began else "there is no connection to the server"
            raise UnusableFileError(cause) from error


def _files_in(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and content of each plain file."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, zipped.open(entry)
        return
    with tarfile.open(archive) as tarred:
        for member in tarred:
            if member.isfile() and (content := tarred.extractfile(member)):
                yield member.name, content
            elif not member.isdir():
                raise UnusableFileError(f"the archive's link {member.name!r} could lead outside its folder")


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files into the folder, as plain files. After an error, the folder may hold some of them."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for name, content in _files_in(archive):
            path = PureWindowsPath(name)  # which knows both kinds of slash, and drives
            if path.anchor or ".." in path.parts or ":" in name:
                raise UnusableFileError(f"the archive would write outside its folder, to {name!r}")
            file = folder.joinpath(*path.parts)
            file.parent.mkdir(parents=True, exist_ok=True)
            with content, file.open("wb") as stream:
                shutil.copyfileobj(content, stream)
    except RuntimeError as error:  # zipfile's, as is NotImplementedError
        raise UnusableFileError("the archive has a password, or is packed in a way that Python cannot read") from error
    except (*DAMAGE, OSError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault, and not the archive's
            raise
        raise UnusableFileError("the archive is damaged or incomplete") from error
