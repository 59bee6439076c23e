"""Compare the audit with the values that a separate, plain program gave for the same real photos.

    python benchmarks/reference.py FOLDER

FOLDER holds `reference.csv` and one subfolder with a `manifest.csv` for each set that it names. The exit status is 1
if any value is outside its tolerance.
"""

import sys
from pathlib import Path

import pandas as pd

from jaguar_utils import audit

NETWORKS = ["resnet18", "dinov2-small"]
MAPS = ["map_full", "map_foreground", "map_silhouette", "map_bg_silhouette", "map_inpainted", "map_mosaic"]
TOLERANCE = dict.fromkeys(MAPS, 0.04) | {"chance_map": 0.01, "mirror_similarity": 0.02}


def compare(folder: Path) -> pd.DataFrame:
    """One row a compared value. A value that the audit leaves out has an empty gap, and so is not within tolerance."""
    reference = pd.read_csv(folder / "reference.csv").query("model in @NETWORKS")
    sets = reference["data"].unique()
    ours = pd.concat(
        audit(folder / name / "manifest.csv", NETWORKS, "telea", controls=True).assign(data=name) for name in sets
    )
    keys = ["data", "model", "protocol"]
    headline = [*keys, "chance_map", "map_foreground", "map_inpainted", "bg_fg", "bg_fg_corrected", "mirror_calibrated"]
    controls = [*keys, "map_mosaic", "swap_gap", "scene_follow_rate", "scene_share", "relies_on", "flank_aware"]
    for columns in (headline, controls):
        print(ours[columns].to_string(index=False, float_format="{:.3f}".format), end="\n\n")
    expected = reference.melt(keys, list(TOLERANCE), "quantity", "reference")
    table = expected.merge(ours.melt(keys, list(TOLERANCE), "quantity", "audit"), how="left")
    table["gap"] = (table["audit"] - table["reference"]).abs()
    return table.assign(within=table["gap"] <= table["quantity"].map(TOLERANCE))


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    table = compare(Path(sys.argv[1]))
    widest = table.sort_values("gap", ascending=False, na_position="first").drop_duplicates("quantity")
    print("The widest gap in each quantity:", widest.to_string(index=False, float_format="{:.3f}".format), sep="\n")
    print(f"\n{table['within'].sum()} of {len(table)} values are within tolerance.")
    raise SystemExit(0 if table["within"].all() else 1)


if __name__ == "__main__":
    main()
