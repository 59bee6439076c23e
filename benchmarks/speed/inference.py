"""What inferring sides and encounters costs."""

from pathlib import Path

import pandas as pd

from benchmarks.speed.harness import Bench, jaguar, python, run
from benchmarks.speed.sets import tiny

MANY, DOMINANT = 20_000, 5_000  # photos, and those of one animal
OPEN = "import sys; from jaguar_utils import lab; print(*lab.open_photos(lab.load_study(sys.argv[1])).notes)"


def _identities_only(manifest: Path, folder: Path) -> None:
    table = pd.read_csv(manifest, dtype=str)[["path", "identity", "mask"]]
    files = {column: [manifest.parent / path for path in table[column]] for column in ("path", "mask")}
    table.assign(**files).to_csv(folder / "bare.csv", index=False)


def added_time(bench: Bench) -> None:
    """The default audit of photos that have only identities, with an empty store: with inference, and without."""

    def measure() -> dict[str, float]:
        seconds = {}
        for inferring in (True, False):
            with bench.folder() as folder:
                _identities_only(bench.manifest, folder)
                study = folder / "study.yml"
                study.write_text(f"data: bare.csv\ninfer_sides: {inferring}\ninfer_encounters: {inferring}")
                command = jaguar("audit", study, "--models", "resnet18,dinov2-small", "--out", folder / "out")
                seconds[inferring] = run(command, folder / "store").seconds
        return {"with, s": seconds[True], "without, s": seconds[False], "added": seconds[True] / seconds[False] - 1}

    bench.report(measure)


def many_photos(bench: Bench) -> None:
    """Opening 20,000 tiny photos, 5,000 of them of one animal. DINOv2-small has no blocks here, to save an hour."""
    import transformers

    with bench.folder() as folder:
        table = pd.read_csv(manifest := tiny(folder, MANY)).drop(columns="encounter")
        table.assign(identity=table["identity"].mask(table.index < DOMINANT, 0)).to_csv(manifest, index=False)
        config = transformers.Dinov2Config(hidden_size=384, num_hidden_layers=0, num_attention_heads=6, image_size=140)
        transformers.Dinov2Model(config).save_pretrained(folder / "network")
        (study := folder / "study.yml").write_text("data: manifest.csv\ncheckpoints: {dinov2-small: network}")
        ran = run(python(OPEN, study), folder / "store")
    print(ran.printed.splitlines()[-1], f"{ran.seconds:.0f} s, peak {ran.megabytes:.0f} MB", sep="\n")
