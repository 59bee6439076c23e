"""Checkpoints on the Hugging Face hub: check that one is available, download it, and load all of its weights."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaguar_utils.runtime import store
from jaguar_utils.runtime.devices import keep_loaded, pick_device, single_core_threads
from jaguar_utils.runtime.errors import Result, UserError, causes, one_line, raise_any, retrying
from jaguar_utils.runtime.issues import Issue, fault, in_words
from jaguar_utils.runtime.parallel import announce, one_at_a_time

TIMEOUT = 6  # seconds to wait for the hub's answer to a check. Its client may first wait 3 on a request of its own
BUSY = (429, 500, 502, 503, 504)
BUSY_WAITS = (1, 2, 4, 8, 15)  # seconds
# The commits that the recorded results come from. Any other checkpoint is its newest when first downloaded.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam-vit-base": "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "timm/convnext_tiny.fb_in22k_ft_in1k": "bc48a87f119bae1b06418f5340bfa97ef75d4609",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/swin_tiny_patch4_window7_224.ms_in1k": "4cc3a7275b50b53a7bec45f32c236ebe64227cff",
}
_records: dict[object, dict[str, str]] = {}


@contextmanager
def recording_revisions() -> Iterator[dict[str, str]]:
    """Yield a table that gains the commit of each repository that is used meanwhile."""
    token = object()
    _records[token] = {}
    try:
        yield _records[token]
    finally:
        del _records[token]


def _is_busy(error: Exception) -> bool:
    """The hub's client may raise another error from the one that holds the answer."""
    responses = (getattr(cause, "response", None) for cause in causes(error))
    return any(getattr(response, "status_code", None) in BUSY for response in responses)


def _patiently(request: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """The hub's client repeats only some of its requests when the hub is busy."""
    return retrying(lambda: request(*arguments, **options), _is_busy, BUSY_WAITS)


@dataclass(frozen=True)
class Repository:
    """A whole copy matches every glob in `required`, whose first is a plain file name. `optional` is fetched too.

    `files` names them all where that is known. They are then fetched without a listing, which a mirror may not have.
    If the copy is not yet whole, each of the `fallbacks`, which are more globs, is fetched in turn.
    A method that takes a `folder` uses the user's own copy there, and the hub if that is None.
    """

    name: str
    required: tuple[str, ...] = ("config.json", "*.safetensors")
    optional: tuple[str, ...] = ("*.json",)
    files: tuple[str, ...] = ()
    fallbacks: tuple[tuple[str, ...], ...] = ()

    @property
    def revision(self) -> str | None:
        return REVISIONS.get(self.name)

    def absent_files(self, folder: Path) -> list[str]:
        """List the files that a copy is missing. Weights that come in parts need every part, and their index."""
        absent = set()
        for pattern in self.required:
            files = list(folder.glob(pattern))
            if not files:
                absent.add(pattern)
            for file in files:
                if part := re.fullmatch(r"(.*?)(\.\w+|)-\d+-of-\d+\.safetensors", file.name):
                    absent.update(_absent_parts(file.with_name(f"{part[1]}.safetensors.index{part[2]}.json")))
        return sorted(absent)

    def cached(self) -> Path | None:
        """Find a whole copy in the hub's cache. Another program or an interrupted download may have left only part."""
        from huggingface_hub import try_to_load_from_cache

        file = try_to_load_from_cache(self.name, self.required[0], revision=self.revision)
        if not isinstance(file, str):
            return None
        folder = Path(file).parents[self.required[0].count("/")]
        return None if self.absent_files(folder) else folder

    def missing(self, folder: Path | None = None) -> list[Issue]:
        """Why the checkpoint is not available; empty if it is. Nothing is downloaded."""
        if folder:
            absent = self.absent_files(folder)
            return [fault("checkpoint_incomplete", folder=folder, absent=absent)] if absent else []
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        try:
            if not self.cached():
                address = hf_hub_url(self.name, self.required[0], revision=self.revision)
                _patiently(get_hf_file_metadata, address, timeout=TIMEOUT)
        except Exception as error:  # the hub's client raises its own errors, its HTTP library's, and the system's
            return [self._refusal(error)]
        return []

    def fetch(self, folder: Path | None = None) -> Path:
        """The folder of a whole copy, downloaded if need be. Once it is there, the network is not asked again."""
        raise_any(in_words(self.missing(folder)))  # which gives up sooner than a download does
        if not folder:
            folder = self.cached() or self._download()
            for record in list(_records.values()):
                record[self.name] = folder.name  # the cache names a copy's folder after its commit
        return folder

    def fetch_files(self, folder: Path | None) -> list[Path]:
        """As `fetch`, but list the files that the network is built from."""
        copy = self.fetch(folder)
        return [file for pattern in self.required + self.optional for file in copy.glob(pattern)]

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download, snapshot_download

        announce(f"Downloading {self.name}")
        for patterns in (self.required + self.optional, *self.fallbacks):
            try:
                for file in self.files:
                    folder = Path(_patiently(hf_hub_download, self.name, file, revision=self.revision)).parent
                if not self.files:
                    copy = _patiently(snapshot_download, self.name, revision=self.revision, allow_patterns=[*patterns])
                    folder = Path(copy)
            except Exception as error:
                raise UserError(str(self._refusal(error))) from error
            if not (absent := self.absent_files(folder)):
                return folder
        raise UserError(f"The checkpoint {self.name} has no {', '.join(absent)}. Try again, or choose another.")

    def _refusal(self, error: Exception) -> Issue:
        """Checkpoints that fail in the same way have the same `cause`. A gated one has terms of its own, so none."""
        from huggingface_hub import errors

        if _is_busy(error):
            return fault("hub_busy", repository=self.name, cause="busy")
        if isinstance(error, errors.GatedRepoError):
            return fault("checkpoint_gated", repository=self.name)
        if isinstance(error, errors.RemoteEntryNotFoundError):
            return fault("checkpoint_lacks_file", repository=self.name, cause=self.required[0])
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
            return fault("checkpoint_refused", repository=self.name, cause=error.response.status_code)
        cause = type(error).__name__ if self.name in str(error) else one_line(error, 100)
        return fault("hub_unreachable", repository=self.name, cause=cause)


def read_config(file: Path) -> dict[str, Any]:
    """Read the settings in a JSON file. A file that does not exist has none."""
    try:
        config = json.loads(file.read_bytes()) if file.is_file() else {}
        if not isinstance(config, dict):
            raise ValueError("it is not a table of settings")
    except ValueError as error:
        raise UserError(f"{file.parent}: {file.name} cannot be read ({error}). Save the model again.") from error
    return config


def _absent_parts(index: Path) -> set[str]:
    """The files that an index of weights lists and that are not there, or else the index itself."""
    parts = read_config(index).get("weight_map", {}).values() or [index.name]
    return {part for part in parts if not index.with_name(part).exists()}


def load_strictly(network_class: Any, folder: Path, dtype: Any = "float32", variant: str | None = None) -> Any:
    """Load a transformers network, and refuse missing weights, which the library would fill with random values.

    Only ViT's dense pooler may be missing. Most checkpoints lack it, and its output is never read.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network, report = network_class.from_pretrained(
        folder, dtype=dtype, variant=variant, use_safetensors=True, trust_remote_code=False, output_loading_info=True
    )
    if missing := [name for name in report["missing_keys"] if not name.startswith("pooler.dense.")]:
        raise ValueError(f"{len(missing)} of its weights are missing, such as {min(missing)}")
    return network.eval()


def content_key(files: Iterable[Path]) -> str:
    """Make a key from these files' content, wherever they are."""
    return store.digest([store.remembered_digest(file) for file in sorted(set(files))])


def require_unchanged(weights: Path, key_then: str, key_now: str) -> None:
    """A network may be built hours after its key was made, and its results would be stored as the old weights'."""
    if key_now != key_then:
        raise UserError(
            f"{weights}: the weights changed during this run. "
            "Run the command again. If a training run is still writing there, use a copy."
        )


def lazy_network(
    build: Callable[[Path, Any], Any], files: list[Path], device: str, key: str, notice: str, large: bool = False
) -> Callable[..., Any]:
    """Wrap the function of a picture that `build(folder, device)` gives, so that it is built only when needed.

    It runs without gradients. On a CPU, each thread that calls it gets one core. Threads take turns on a GPU, or with a
    network that is so `large` that a picture for each core might not fit in memory.
    """
    folder = files[0].parent
    content = content_key(files)

    def load() -> Any:
        import torch

        announce(notice)
        chosen = pick_device(device)
        try:
            network = build(folder, chosen)
        except Exception as error:  # whatever transformers makes of files that are not this network's
            raise UserError(f"The network in {folder} cannot be loaded ({one_line(error)}). Check it.") from error
        require_unchanged(folder, content, content_key(files))
        return torch.inference_mode()(network), chosen.type == "cpu"

    def run(*inputs: Any) -> Any:
        with one_at_a_time(), keep_loaded((key, device), load) as (network, on_cpu):
            if large or not on_cpu:
                return network(*inputs)
        return single_core_threads().submit(network, *inputs).result()

    return run
