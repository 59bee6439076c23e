"""A model's verdict as its sentences need it. They are the macros of `templates/verdict.txt` and `trust.txt`."""

from dataclasses import dataclass

import pandas as pd

from jaguar_utils.auditing import trust
from jaguar_utils.auditing.photo_checks import FEW_IDENTITIES
from jaguar_utils.auditing.verdicts import (
    THIRD,
    UNDETERMINED,
    Row,
    can_overrule,
    fails,
    relies_on,
    third,
    why_undetermined,
)
from jaguar_utils.present.templating import TEMPLATES, one_paragraph
from jaguar_utils.runtime.issues import Issue

QUESTIONS = {  # by the macro of `templates/trust.txt` that answers each
    "another_day": "Recognises them on another day?",
    "another_camera": "At another camera?",
    "goes_by": "What does it go by?",
    "newcomer": "Would it notice a new animal?",
}


@dataclass(frozen=True)
class Verdict:
    """`row` is the one with bursts left out, if the photos allow it. `site` is None unless it can overrule that."""

    row: Row
    paper: Row
    site: Row | None

    @property
    def cue(self) -> str:
        """`relies_on`, but `place` for a model whose cut-outs fail at a new site, and `both` for animal and scene."""
        word = self.row["relies_on"]
        overruled = word != relies_on(self.row)
        if word == "scene" and overruled and self.site and fails(self.site, "foreground"):
            return "place"
        return "both" if word == "mixed" and (overruled or third(self.row, "scene_share")) else word

    @property
    def certain(self) -> bool:
        """Whether the photos have no weakness that the intervals do not allow for."""
        bursts = self.row["encounters_from"] == "appearance" or self.row["protocol"] == "paper"
        return not (bursts or self.may_be_light) and self.row["n_identities"] >= FEW_IDENTITIES

    @property
    def may_be_light(self) -> bool:
        """Whether what it reads on the animal is coarse enough to be a camera's light, with no site to tell."""
        return self.cue == "coat" and self.row["pattern_share"] < THIRD and not self.site

    @property
    def knows_flanks(self) -> str:
        word = self.row["flank_aware"]
        if word == UNDETERMINED:
            return "not clear"
        return word if self.certain else {"yes": "probably", "no": "probably not"}[word]

    @property
    def variant(self) -> str:
        """The pictures that it is best used on."""
        return trust.variant_to_use(self.row, self.site)

    @property
    def fitness(self) -> str:
        return trust.fitness(self.row, self.site)

    @property
    def at_new_site(self) -> str:
        """`recognition` at a new site, or `untested`."""
        return trust.recognition(self.site, self.variant) if self.site else "untested"

    def says(self, macro: str, template: str = "verdict.txt") -> str:
        """The sentences on its `reliance`, its `flanks` or the further `evidence`, or those of another template."""
        return one_paragraph(getattr(TEMPLATES.get_template(template).module, macro)(self))

    @property
    def headline(self) -> str:
        """Whether to use it."""
        return self.says("headline", "trust.txt")

    @property
    def plain_answers(self) -> dict[str, str]:
        """By question."""
        return {question: self.says(macro, "trust.txt") for macro, question in QUESTIONS.items()}

    def why_undetermined(self, verdict: str) -> Issue:
        return why_undetermined(self.row, [self.site] if self.site else [], verdict)


def describe_verdicts(table: pd.DataFrame) -> list[Verdict]:
    """The verdict on each model of `diagnostics.csv`."""
    described = []
    for _, rows in table.groupby("model", sort=False):
        by_protocol = {row["protocol"]: row for row in rows.to_dict("records")}
        paper = by_protocol["paper"]
        site = by_protocol.get("cross_site")
        row = by_protocol.get("cross_encounter", paper)
        tested = site and can_overrule(site, row["flank_aware"])
        described.append(Verdict(row, paper, site if tested else None))
    return described


def verdict_notes(table: pd.DataFrame) -> list[str]:
    """Put each model's two verdicts into words, as the report does.

    Parameters:
        table: The result of `audit`, or the `table` of `diagnose`.
    Returns:
        For each model, one paragraph on what it goes by, and one on whether it knows its flanks.
    Example:
        >>> verdict_notes(table)[0]
        '... 4 animals with two encounters are too few to tell what it goes by. About ... would do.'
    """
    return [
        f"{verdict.row['model']}: {verdict.says(question)}"
        for verdict in describe_verdicts(table)
        for question in ("reliance", "flanks")
    ]
