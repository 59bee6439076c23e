"""Checkpoints on the Hugging Face hub: check that one is available, download it, and load all of its weights."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import keep_loaded, pick_device
from jaguar_utils.runtime.errors import UserError, one_line
from jaguar_utils.runtime.files import file_digest
from jaguar_utils.runtime.parallel import announce

TIMEOUT = 6  # seconds to wait for the hub's answer to a check. Its client may first wait 3 on a request of its own


@dataclass(frozen=True)
class Repository:
    """A whole copy matches every glob in `required`, whose first is a plain file name. `optional` is fetched too.

    `files` names them all where that is known. They are then fetched without a listing, which a mirror may not have.
    """

    name: str
    required: tuple[str, ...] = ("config.json", "*.safetensors")
    optional: tuple[str, ...] = ("*.json",)
    files: tuple[str, ...] = ()

    def absent_files(self, folder: Path) -> list[str]:
        """List the files that a copy is missing. Weights that come in parts need every part, and their index."""
        absent = [pattern for pattern in self.required if not any(folder.glob(pattern))]
        for pattern in self.required:
            for file in folder.glob(pattern):
                if part := re.fullmatch(r"(.*)-\d+-of-\d+\.safetensors", file.name):
                    absent += _absent_parts(file.with_name(f"{part[1]}.safetensors.index.json"))
        return sorted(set(absent))

    def cached(self) -> Path | None:
        """Find a whole copy in the hub's cache. Another program or an interrupted download may have left only part."""
        from huggingface_hub import try_to_load_from_cache

        file = try_to_load_from_cache(self.name, self.required[0])
        folder = Path(file).parents[self.required[0].count("/")] if isinstance(file, str) else None
        return folder if folder and not self.absent_files(folder) else None

    def missing(self) -> list[str]:
        """Why the checkpoint is not available, and the fix; empty if it is. Nothing is downloaded."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        try:
            if not self.cached():
                get_hf_file_metadata(hf_hub_url(self.name, self.required[0]), timeout=TIMEOUT)
        except Exception as error:  # the hub's client raises its own errors, its HTTP library's, and the system's
            return [self._explain(error)]
        return []

    def fetch(self) -> Path:
        """Download the files and return their folder. Once all are there, the network is not asked again."""
        from huggingface_hub import hf_hub_download, snapshot_download

        try:
            if folder := self.cached():
                return folder
            announce(f"Downloading {self.name}")
            named = [Path(hf_hub_download(self.name, file)).parent for file in self.files]
            patterns = [*self.required, *self.optional]
            folder = named[0] if named else Path(snapshot_download(self.name, allow_patterns=patterns))
        except Exception as error:
            raise UserError(self._explain(error)) from error
        if absent := self.absent_files(folder):
            raise UserError(f"The checkpoint {self.name} has no {', '.join(absent)}. Try again, or choose another.")
        return folder

    def _explain(self, error: Exception) -> str:
        from huggingface_hub import errors

        status = getattr(getattr(error, "response", None), "status_code", None)
        accept = f"its terms at https://huggingface.co/{self.name}, then run `hf auth login`."
        if isinstance(error, errors.GatedRepoError):
            cause, fix = "it is gated", f"Accept {accept}"
        elif isinstance(error, errors.RemoteEntryNotFoundError):
            cause, fix = f"it has no {self.required[0]}", "Choose another, or give a folder in that form."
        elif status in (401, 403, 404):
            cause, fix = f"the hub answers {status}", f"Check its name. If it is gated, accept {accept}"
        else:
            cause, fix = one_line(error, 100), "Check its name and the connection."
        return f"The checkpoint {self.name} cannot be fetched ({cause}). {fix}"


def _absent_parts(index: Path) -> list[str]:
    try:
        parts = set(json.loads(index.read_bytes())["weight_map"].values())
    except (OSError, ValueError, KeyError):
        return [index.name]
    return [part for part in parts if not index.with_name(part).exists()]


def load_strictly(network: Any, folder: Path, dtype: Any) -> Any:
    """Load a transformers network, and refuse missing weights, which the library would fill with random values."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    module, report = network.from_pretrained(folder, dtype=dtype, use_safetensors=True, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{len(missing)} of its weights are missing, such as {missing[0]}")
    return module.eval()


def lazy_network(
    build: Callable[[Path, Any], Any], folder: Path, device: str, key: str, name: str, notice: str
) -> Callable[..., Any]:
    """Wrap the function of a picture that `build(folder, device)` gives, so that it is built only when needed."""

    def load() -> Any:
        announce(notice)
        chosen = pick_device(device)
        try:
            return build(folder, chosen)
        except Exception as error:  # whatever transformers makes of files that are not this network's
            raise UserError(f"The {name} cannot be loaded ({one_line(error)}). Check {folder}.") from error

    def run(*inputs: Any) -> Any:
        with keep_loaded((key, device), load) as network:
            return network(*inputs)

    return run


def content_key(files: Iterable[Path]) -> str:
    """Make a key from these files' content, wherever they are.

    The hub's cache names a large file by its SHA-256, which spares reading gigabytes for every chapter.
    """

    def checksum(file: Path) -> str:
        blob = file.readlink() if file.is_symlink() else file  # a second link may lead on, to another kind of name
        named = file.is_symlink() and blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name)
        return blob.name if named else file_digest(file)

    return store.digest([checksum(file) for file in sorted(set(files))])
