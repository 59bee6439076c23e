"""The paper's values beside a study's, and when the two may be called a match or a miss."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

import pandas as pd

from jaguar_utils.models.registry import MODELS
from jaguar_utils.photos.collection import Photos
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.model_names import model_file, split_label

FILE = Path(__file__).with_name("published.csv")
Value = float | str | None
# With only this share of the photos excluded, the data still count as the paper's.
MAX_EXCLUDED = 0.01


def published_values() -> pd.DataFrame:
    """`expected` is the value to compare with. A row that has none is context under any study."""
    return pd.read_csv(FILE, dtype=str, keep_default_na=False, index_col="key")


def why_context(photos: Photos) -> str:
    """Why this study is not expected to match the paper's values. Empty if it is."""
    study, expected = photos.study, published_values()["expected"]
    labelled, identities = int(expected["photos"]), int(expected["identities"])
    models = [split_label(entry)[1] for entry in study.models]
    named = [study.inpainter, *(part for name in models for part in name.split(":")[-1].split("+"))]
    folders = [name for name in named if name.casefold() not in MODELS and Path(name).expanduser().is_dir()]
    folders += filter(model_file, (part for name in models for part in name.split("+")))
    listed = len(photos) + photos.manifest.excluded_labelled
    reasons = {
        "this study is not the paper's": not study.compare_to_paper,
        "the photos are simulated": photos.simulated,
        f"the labels do not give {labelled:,} photos of {identities} identities": (
            listed != labelled or len(set(photos.identities)) != identities
        ),
        f"over {MAX_EXCLUDED:.0%} of the photos are excluded": len(photos) < (1 - MAX_EXCLUDED) * listed,
        "some weights come from local folders": bool(study.checkpoints or folders),
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "not measured"
    return f"{value:,}" if isinstance(value, Integral) else f"{value:.3f}".replace("-", "\N{MINUS SIGN}")


def _verdict(value: Value, expected: str, tolerance: str) -> str:
    if not expected:
        return "context"
    if value is None or pd.isna(value):
        return ""
    if not tolerance:
        return "match" if value == expected else "miss"
    close = round(abs(float(value) - float(expected)), 9) <= float(tolerance)
    return ("match" if close else "miss") + (f" (±{tolerance})" if float(tolerance) > 0 else "")


def compare(photos: Photos, recomputed: Mapping[str, Value]) -> pd.DataFrame:
    """One row for each of these keys of `published.csv`."""
    known = published_values()
    for key in recomputed.keys() - set(known.index):
        raise UserError(f"There is no published value {key!r}. {choices(key, known.index)}")
    rows = known.loc[list(recomputed)]
    verdicts = map(_verdict, recomputed.values(), rows["expected"], rows["tolerance"])
    return rows[["quantity", "source", "published"]].assign(
        this_study=list(map(_text, recomputed.values())), verdict="context" if why_context(photos) else list(verdicts)
    )


def caption(photos: Photos) -> str:
    if reason := why_context(photos):
        return f"The paper's values are context, not a target, because {reason}."
    return "The paper's values beside this study's. We chose the tolerances, the method's details and the models."
