"""Read the results that were recorded on real animals. `results/README.md` gives their format."""

import json
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from jaguar_utils.measure.statistics import Measurement
from jaguar_utils.runtime.csv_text import unescape
from jaguar_utils.runtime.errors import UserError, choices
from jaguar_utils.runtime.files import SHIPPED

FORMAT = 1
RESULTS = SHIPPED / "results"
ABOUT = "about.json"
IDENTITIES = "identities.csv"
VERDICTS = "verdicts.csv"


@dataclass(frozen=True)
class Records:
    """`about` has a row for each experiment, `verdicts` for each of its models and protocols, and `identities` for
    each of their animals. All three name the `experiment`, the `animals` and the `seed` of training.
    """

    about: pd.DataFrame
    verdicts: pd.DataFrame
    identities: pd.DataFrame
    label: ClassVar[str] = "Recorded on real animals, not on the paper's jaguars"
    credited_label: ClassVar[str] = (
        f"{label}.\nData: ATRW (Li et al., 2020), Dlamini and van Zyl (2020), StripeSpotter (Lahiri et al., 2011)"
    )

    def runs(self, animals: str, model: str, *expressions: str, protocol: str = "cross_encounter") -> list[Measurement]:
        """For each seed, the value of one expression for each identity, or of two to divide: for `mean_over_seeds`."""
        rows = self.identities.query("animals == @animals and model == @model and protocol == @protocol")
        if rows.empty:
            known = choices(model, self.verdicts.query("animals == @animals")["model"].unique())
            raise UserError(f"There is no record of {model!r} on {animals!r} under the protocol {protocol!r}. {known}")
        measurements: list[Measurement] = []
        for _, run in rows.set_index("identity").groupby("seed"):
            values = pd.concat([run.eval(text) for text in expressions], axis=1).dropna()
            first = values.iloc[:, 0]
            measurements.append(first if len(expressions) == 1 else (first, values.iloc[:, 1]))
        return measurements


def recorded_results() -> Records:
    """Read the results on real animals that come with the package. They hold no photos.

    Returns:
        `Records`: the tables `about`, `verdicts` and `identities`, and `runs(animals, model, *expressions)`. That gives
        what `mean_over_seeds` takes: the mean of one expression in the columns of `identities`, or the ratio of two.
    Example:
        >>> runs = recorded_results().runs("tigers", "sift", "ap_inpainted", "ap_foreground")
        >>> round(mean_over_seeds(runs).value, 1)  # its BG/FG
        0.3
    """
    experiments = []
    verdicts = []
    identities = []
    for file in sorted(RESULTS.glob(f"*/{ABOUT}")):
        about = {"experiment": file.parent.name} | json.loads(file.read_bytes())
        if (version := about["format_version"]) != FORMAT:
            raise UserError(f"{file}: has format {version}, and this release reads {FORMAT}. Try upgrading.")
        labels = {name: about[name] for name in ("experiment", "animals", "seed")}
        experiments.append(about)
        verdicts.append(pd.read_csv(file.with_name(VERDICTS)).assign(**labels))
        identities.append(pd.read_csv(file.with_name(IDENTITIES), converters={"identity": unescape}).assign(**labels))
    return Records(
        about=pd.DataFrame(experiments),
        verdicts=pd.concat(verdicts, ignore_index=True),
        identities=pd.concat(identities, ignore_index=True),
    )
