"""Checkpoints on the Hugging Face hub: check that one is available, download it, and load all of its weights."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import keep_loaded, pick_device, single_core_threads
from jaguar_utils.runtime.errors import UserError, count, one_line
from jaguar_utils.runtime.parallel import announce, one_at_a_time

TIMEOUT = 6  # seconds to wait for the hub's answer to a check. Its client may first wait 3 on a request of its own
# The commits that the recorded results come from. Any other checkpoint is its newest when first downloaded.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
NOT_FETCHED = re.compile(r"The checkpoint (\S+) (cannot be fetched .*)")
_records: dict[object, dict[str, str]] = {}


@contextmanager
def recording_revisions() -> Iterator[dict[str, str]]:
    """Yield a table that gains the commit of each repository that is used meanwhile."""
    _records[token := object()] = {}
    try:
        yield _records[token]
    finally:
        del _records[token]


@dataclass(frozen=True)
class Repository:
    """A whole copy matches every glob in `required`, whose first is a plain file name. `optional` is fetched too.

    `files` names them all where that is known. They are then fetched without a listing, which a mirror may not have.
    """

    name: str
    required: tuple[str, ...] = ("config.json", "*.safetensors")
    optional: tuple[str, ...] = ("*.json",)
    files: tuple[str, ...] = ()

    @property
    def revision(self) -> str | None:
        return REVISIONS.get(self.name)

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

        file = try_to_load_from_cache(self.name, self.required[0], revision=self.revision)
        folder = Path(file).parents[self.required[0].count("/")] if isinstance(file, str) else None
        return folder if folder and not self.absent_files(folder) else None

    def missing(self) -> list[str]:
        """Why the checkpoint is not available, and the fix; empty if it is. Nothing is downloaded."""
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        try:
            if not self.cached():
                get_hf_file_metadata(hf_hub_url(self.name, self.required[0], revision=self.revision), timeout=TIMEOUT)
        except Exception as error:  # the hub's client raises its own errors, its HTTP library's, and the system's
            return [self._explain(error)]
        return []

    def fetch(self) -> Path:
        """Download the files and return their folder. Once all are there, the network is not asked again."""
        folder = self.cached() or self._download()
        for record in [*_records.values()]:
            record[self.name] = folder.name  # the cache names a copy's folder after its commit
        return folder

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download, snapshot_download

        announce(f"Downloading {self.name}")
        name, revision, patterns = self.name, self.revision, [*self.required, *self.optional]
        try:
            named = [Path(hf_hub_download(name, file, revision=revision)).parent for file in self.files]
            folder = named[0] if named else Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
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
            cause = type(error).__name__ if self.name in str(error) else one_line(error, 100)
            fix = "Check its name and the connection."
        return f"The checkpoint {self.name} cannot be fetched ({cause}). {fix}"


def grouped_by_cause(missing: Mapping[str, Iterable[str]]) -> list[str]:
    """A line for each reason that models are missing. Those that the hub refuses in the same way share one."""
    groups, lines = defaultdict[str, list[tuple[str, str]]](list), []
    for name, causes in missing.items():
        for cause in causes:
            found = NOT_FETCHED.fullmatch(cause)
            # A gated one keeps its own line, which has the link to its terms.
            shared = found[2].replace(found[1], "OWNER/NAME") if found and "is gated)" not in cause else cause
            groups[shared].append((name, cause))
    for shared, ((name, cause), *others) in groups.items():
        names = ", ".join([name, *(other for other, _ in others)])
        if others and shared != cause:
            cause = f"Each of these {count(len(others) + 1, 'checkpoint')} {shared}"
            cause += " `jaguar models` gives each OWNER/NAME." if "OWNER/NAME" in shared else ""
        lines.append(f"{names}: {cause}")
    return lines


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


def content_key(files: Iterable[Path]) -> str:
    """Make a key from these files' content, wherever they are."""
    return store.digest([store.remembered_digest(file) for file in sorted(set(files))])


def require_unchanged(weights: Path, key_then: str, key_now: str) -> None:
    """A network may be built hours after its key was made, and its results would be stored as the old weights'."""
    if key_now != key_then:
        fix = "Run the command again. If a training run is still writing there, use a copy."
        raise UserError(f"{weights}: the weights changed during this run. {fix}")


def lazy_network(
    build: Callable[[Path, Any], Any],
    files: list[Path],
    device: str,
    key: str,
    name: str,
    notice: str,
    large: bool = False,
) -> Callable[..., Any]:
    """Wrap the function of a picture that `build(folder, device)` gives, so that it is built only when needed.

    On a CPU, each thread that calls it gets one core. Threads take turns on a GPU, or with a network that is so `large`
    that a picture for each core might not fit in memory.
    """
    folder, content = files[0].parent, content_key(files)

    def load() -> Any:
        announce(notice)
        chosen = pick_device(device)
        try:
            network = build(folder, chosen)
        except Exception as error:  # whatever transformers makes of files that are not this network's
            raise UserError(f"The {name} cannot be loaded ({one_line(error)}). Check {folder}.") from error
        require_unchanged(folder, content, content_key(files))
        return network, chosen.type == "cpu"

    def run(*inputs: Any) -> Any:
        with one_at_a_time(), keep_loaded((key, device), load) as (network, on_cpu):
            if large or not on_cpu:
                return network(*inputs)
        return single_core_threads().submit(network, *inputs).result()

    return run
