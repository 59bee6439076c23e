"""Run every CUDA test and benchmark, with random weights and no network, and write the figures to one JSON file."""

import argparse
import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.harness import hardware, timed

TESTS = Path(__file__).parents[2] / "tests"
TIME_LIMIT = 540  # seconds, after which nothing more is started
TESTS_LIMIT = 360  # of those, so that slow tests leave time for the benchmarks
Figures = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    networks: tuple[str, ...]  # timm's architectures
    pictures: int
    ranked: int


# ResNet-18, DINOv2-small's shape, MiewID's backbone and MegaDescriptor-L.
ON_A_GPU = Sizes(
    ("resnet18", "vit_small_patch16_224", "efficientnetv2_rw_m", "swin_large_patch4_window12_384"), 640, 50_000
)
ON_A_CPU = Sizes(("test_resnet",), 40, 4000)


@dataclass(eq=False)
class CudaTests:
    """A pytest plugin that keeps the tests that need CUDA, except the slow ones, which need published weights."""

    deadline: float
    outcomes: dict[str, str] = field(default_factory=dict)

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        def needs_cuda(item: Any) -> bool:
            return any("CUDA" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif"))

        items[:] = [item for item in items if needs_cuda(item) and not item.get_closest_marker("slow")]
        self.outcomes |= dict.fromkeys((item.nodeid for item in items), "not run")

    def pytest_runtest_setup(self) -> None:
        import pytest

        if time.monotonic() > self.deadline:
            pytest.exit("out of time")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            self.outcomes[report.nodeid] = report.outcome


def tests() -> Figures:
    import pytest

    files = [str(file) for file in sorted(TESTS.rglob("test_*.py")) if b"not torch.cuda.is_av" in file.read_bytes()]
    plugin = CudaTests(time.monotonic() + TESTS_LIMIT)
    status = pytest.main([*files, "--quiet", "--tb=short", "-p", "no:cacheprovider"], [plugin])
    return {"failed": bool(status), "outcomes": plugin.outcomes}


def embedding(architecture: str, device: str, sizes: Sizes, folder: Path) -> Figures:
    """Pictures a second, from frames to stored vectors, beside the bare forward pass; and the gap to a CPU's."""
    import timm
    import torch

    from benchmarks.speed.sets import tiny
    from jaguar_utils import lab
    from jaguar_utils.imaging.frames import resize
    from jaguar_utils.models.loading import load_model
    from jaguar_utils.runtime.devices import free_memory
    from jaguar_utils.study.loading import study_from_data

    torch.manual_seed(0)
    network = timm.create_model(architecture, num_classes=0).eval()
    torch.save(network.state_dict(), weights := folder / "weights.pth")
    name = f"{weights}:{architecture}"
    study = study_from_data(tiny(folder, sizes.pictures), check_masks=False, infer_sides=False, device=device)
    photos = lab.open_photos(study)
    rng = np.random.default_rng(0)
    shown = [resize(rng.integers(256, size=(28, 28, 3), dtype=np.uint8), study.frame_size) for _ in range(len(photos))]
    mask = np.ones(shown[0].shape[:2], bool)
    pictures = lab.Pictures(photos, lambda frame: frame.rgb, lambda row: lab.Frame(shown[row], mask))
    assert len(set(pictures.digests)) == sizes.pictures  # which are made before the clock starts
    exact = torch.tensor(np.array(load_model(name, study.replace(device="cpu")).extract(shown[:4])))
    figures = {}
    for precision in ("full", "mixed"):
        model = load_model(name, study.replace(precision=precision))
        model.extract(shown[: model.batching().size])  # which builds the network, and lets cuDNN settle
        seconds, features = timed(partial(model.embed, pictures))
        gap = 1 - torch.cosine_similarity(exact.double(), torch.tensor(np.array(features.values[:4])).double()).min()
        figures[precision] = {"pictures/s": len(pictures) / seconds, "1 - cosine with the CPU's": float(gap)}
    free_memory()
    network.to(device, memory_format=torch.channels_last)
    batch = torch.randn(32, *network.pretrained_cfg["input_size"]).to(device, memory_format=torch.channels_last)
    with torch.inference_mode():
        network(batch).cpu()
        seconds, _ = timed(lambda: [network(batch).cpu() for _ in range(sizes.pictures // len(batch))])
    figures["bare"] = {"pictures/s": sizes.pictures // len(batch) * len(batch) / seconds}
    return figures


def ranking(device: str, sizes: Sizes) -> Figures:
    """From vectors 768 wide to mAP. The CPU ranks only 4,000 of them, to compare."""
    from benchmarks.speed.ranking import embeddings
    from jaguar_utils import cosine_scores, identity_balanced_map
    from jaguar_utils.measure.matrix import UnitVectors
    from jaguar_utils.models.base import gpu_cosines

    def on_device(vectors: Any, identities: Any) -> float:
        unit_vectors = UnitVectors.of(vectors)
        return identity_balanced_map(gpu_cosines(unit_vectors, unit_vectors, device), identities)

    vectors, identities = embeddings(4000)
    gap = abs(on_device(vectors, identities) - identity_balanced_map(cosine_scores(vectors), identities))
    seconds, _ = timed(partial(on_device, *embeddings(sizes.ranked)))
    return {"photos": sizes.ranked, "s": seconds, "gap to the CPU's mAP": gap}


def parts(device: str, scratch: Path) -> Iterator[tuple[str, Callable[[], Figures]]]:
    sizes = ON_A_CPU if device == "cpu" else ON_A_GPU
    yield "tests", tests
    yield "ranking", partial(ranking, device, sizes)
    for name in sizes.networks:
        yield f"embedding by {name}", partial(embedding, name, device, sizes, Path(tempfile.mkdtemp(dir=scratch)))


def _as_if_installed(scratch: Path) -> None:
    """A trained model records the package's version, which a bare clone does not have."""
    if not list(metadata.distributions(name="jaguar-utils")):
        (scratch / "jaguar_utils-0.dist-info").mkdir()
        (scratch / "jaguar_utils-0.dist-info/METADATA").write_text("Name: jaguar-utils\nVersion: 0\n")
        sys.path.append(str(scratch))


def run(device: str, scratch: Path, out: Path) -> list[str]:
    """Write the file again after each part, so that a crash loses no other. Returns the parts that did not pass."""
    deadline = time.monotonic() + TIME_LIMIT
    os.environ.update(JAGUAR_CACHE=str(scratch / "store"), HF_HOME=str(scratch / "hub"), HF_HUB_OFFLINE="1")
    _as_if_installed(scratch)

    from jaguar_utils.runtime.devices import missing_device

    if problems := missing_device(device):
        raise SystemExit(f"There is no GPU that torch can use here, so nothing was tested.\n{problems[0]}")
    out.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Figures] = {}
    for name, part in parts(device, scratch):
        started = time.monotonic()
        try:
            results[name] = part() if started < deadline else {"failed": "out of time"}
        except Exception:
            results[name] = {"failed": traceback.format_exc()}
        results[name]["seconds in all"] = time.monotonic() - started
        out.write_text(json.dumps({"device": device, "hardware": hardware(), **results}, indent=1) + "\n")
    return [name for name, figures in results.items() if figures.get("failed")]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed.gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu.json"), help="By default, runs/gpu.json.")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries this program out.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        failed = run(asked.device, Path(scratch), asked.out)
    print(f"Wrote {asked.out}.")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
