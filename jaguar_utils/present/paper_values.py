"""The paper's values beside a study's, and when the two may be called a match or a miss."""

from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

import pandas as pd

from jaguar_utils.photos.collection import Photos
from jaguar_utils.present.privacy import local_weights
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.issues import Issue, note

FILE = Path(__file__).with_name("published.csv")
Value = float | str | None
# With only this share of the photos excluded, the data still count as the paper's.
MAX_EXCLUDED = 0.01
COMPARED = "The paper's values beside this study's. We chose the tolerances, the method's details and the models."


def published_values() -> pd.DataFrame:
    """`expected` is the value to compare with. A row that has none is context under any study."""
    return pd.read_csv(FILE, dtype=str, keep_default_na=False, index_col="key")


def why_context(photos: Photos) -> Issue | None:
    """Why this study is not expected to match the paper's values. None if it is."""
    labelled, identities = published_values()["expected"][["photos", "identities"]].map(int)
    listed = len(photos) + photos.manifest.excluded_labelled
    study = photos.study
    if not study.compare_to_paper:
        return note("context_other_study")
    if photos.simulated:
        return note("context_simulated")
    if listed != labelled or len(set(photos.identities)) != identities:
        return note("context_other_labels", labelled=labelled, identities=identities)
    if len(photos) < (1 - MAX_EXCLUDED) * listed:
        return note("context_excluded", share=MAX_EXCLUDED)
    # Nothing can tell whether the weights in a file or a folder are the published ones.
    if study.checkpoints or any(local_weights(study.inpainter, *study.models)):
        return note("context_local_weights")
    return None


def _text(value: Value) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return "not measured"
    return f"{value:,}" if isinstance(value, Integral) else f"{value:.3f}".replace("-", "\N{MINUS SIGN}")


def _verdict(value: Value, expected: str, tolerance: str) -> str:
    if value is None or pd.isna(value):
        return ""
    if not tolerance:
        return "match" if value == expected else "miss"
    close = round(abs(float(value) - float(expected)), 9) <= float(tolerance)
    verdict = "match" if close else "miss"
    return f"{verdict} (±{tolerance})" if float(tolerance) else verdict


def compare(photos: Photos, recomputed: Mapping[str, Value]) -> pd.DataFrame:
    """One row for each of these keys of `published.csv`."""
    known = published_values()
    judged = why_context(photos) is None
    rows = []
    for key, value in recomputed.items():
        if key not in known.index:
            raise UserError(f"There is no published value {key!r}. {choices(key, known.index)}")
        row = known.loc[key]
        verdict = _verdict(value, row.expected, row.tolerance) if judged and row.expected else "context"
        rows.append((row.quantity, row.source, row.published, _text(value), verdict))
    return pd.DataFrame(rows, columns=["quantity", "source", "published", "this_study", "verdict"])


def caption(photos: Photos) -> str:
    return str(why_context(photos) or COMPARED)
