"""An audit's answers in a few sentences, which open the report and are all that the terminal prints."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from jaguar_utils.auditing import caveats
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import Row, above_chance, thirds
from jaguar_utils.present.verdict_text import VerdictText, describe_verdicts
from jaguar_utils.runtime.errors import listed
from jaguar_utils.runtime.model_names import short_names


def with_short_names(audit: Audit) -> Audit:
    """The audit, with no absolute path in the name of a model."""
    short = short_names(audit.sources)

    def said(notes: Iterable[str]) -> list[str]:
        for name in sorted(short, key=len, reverse=True):
            notes = [note.replace(name, short[name]) for note in notes]
        return list(notes)

    return replace(
        audit,
        table=audit.table.replace({"model": short}),
        comparisons=audit.comparisons.replace(dict.fromkeys(("model_a", "model_b", "higher"), short)),
        notes=said(audit.notes),
        worst={short[name]: cases for name, cases in audit.worst.items()},
        models=[replace(one, name=short[one.name]) for one in audit.models],
        sources={short[name]: source for name, source in audit.sources.items()},
    )


@dataclass(frozen=True)
class Answers:
    """`rows` are those of the verdicts' `protocol`, and `paper` those with all photos, in the models' order."""

    audit: Audit
    protocol: str
    paper: list[Row]
    rows: list[Row]
    verdicts: list[VerdictText]

    @classmethod
    def of(cls, audit: Audit) -> "Answers":
        verdicts = describe_verdicts(audit.table, audit.photos)
        paper, rows = audit.table.query("protocol == 'paper'").to_dict("records"), [one.row for one in verdicts]
        return cls(audit, rows[0]["protocol"], paper, rows, verdicts)

    @property
    def setting(self) -> str:
        """The verdicts' protocol, as words for the middle of a sentence."""
        return caveats.protocol_words(self.audit.photos)[self.protocol].lower()

    @property
    def warnings(self) -> list[str]:
        """What must be read before any figure."""
        audit = self.audit
        seen = [note for model in audit.models for note in caveats.training_overlap_notes(audit.photos, model)]
        return [
            *([caveats.SIMULATED] if audit.photos.simulated else []),
            *audit.warnings,
            *seen,
            *caveats.mask_warnings(audit.photos),
        ]

    def limits(self, said: Iterable[str]) -> list[str]:
        """Every other note, once. Those that were `said` with the advice are left out."""
        done = {*self.warnings, *said}
        notes = [*self.audit.notes, *([caveats.MIXED] if self.audit.photos.study.precision == "mixed" else [])]
        return [note for note in dict.fromkeys(notes) if note not in done]

    @property
    def top_matches(self) -> pd.DataFrame:
        """The opening table, as text: each model's share of right top matches, and whether it knows its flanks."""
        guessed = self.audit.photos.encounters_from == "appearance"
        columns = {"All photos": (self.paper, "full")}
        if self.protocol != "paper":
            columns["Fewer bursts" if guessed else "No bursts"] = self.rows, "full"
        columns["Animal alone"] = self.rows, "foreground"
        table = {"Model": [*(row["model"] for row in self.rows), "by chance"]}
        for title, (rows, variant) in columns.items():
            shares = [f"{row['cmc_1_full' if variant == 'full' else 'cmc_1']:.0%}" for row in rows]
            marks = ["" if above_chance(row, variant) else "*" for row in rows]
            table[title] = [*map(str.__add__, shares, marks), percent(rows[0]["chance_cmc_1"])]
        return pd.DataFrame(table | {"Knows its flanks": [*(verdict.knows_flanks for verdict in self.verdicts), ""]})

    @property
    def key(self) -> str:
        """What the opening table's headings and marks mean."""
        said = "Bursts are photos from one encounter. "
        said += (
            "They could not be left out." if self.protocol == "paper" else "They are left out for the animal alone too."
        )
        starred = "*" in self.top_matches.drop(columns="Model").to_string()
        return f"{said} * is not clearly better than chance." if starred else said

    @property
    def at_chance(self) -> list[str]:
        """A sentence for the models that are no better than chance anywhere, and one for those only on the animal."""
        nowhere, alone = list[str](), list[str]()
        for row, paper in zip(self.rows, self.paper, strict=True):
            if not above_chance(row):
                elsewhere = any(above_chance(one, name) for one in (row, paper) for name in ("full", "foreground"))
                (alone if elsewhere else nowhere).append(row["model"])
        where = {"": nowhere, f" on the animal alone, {self.setting}": alone}
        return [
            f"{listed(names)} {_are(names)} not clearly better than chance{at}." for at, names in where.items() if names
        ]

    @property
    def background(self) -> list[str]:
        if not self.audit.photos.has_backgrounds:
            return ["It cannot be tested, because the backgrounds are blank."]
        if using := [row["model"] for row in self.rows if above_chance(row, "inpainted")]:
            said = [f"{listed(using)} can tell the animals apart from the background alone, better than chance."]
        else:
            said = ["No model clearly tells the animals apart from the background alone."]
        claims = defaultdict(list)
        for verdict in self.verdicts:
            # Without the swap, an interval that crosses a limit often ends on its other side.
            if verdict.cue and (
                verdict.row["scene_share_from"] == "swap" or len(thirds(verdict.row, "scene_share")) == 1
            ):
                claims[verdict.cue, verdict.certain].append(verdict.row["model"])
        clauses = [
            f"{listed(names)} {'' if certain else 'probably '}{'relies' if len(names) == 1 else 'rely'} on {cue}"
            for (cue, certain), names in claims.items()
        ]
        return [*said, f"With the animal in view, {'; '.join(clauses)}."] if clauses else said

    def _lead(self, quantity: str) -> tuple[Row, list[str], list[str]]:
        """The model with the highest value, those that it clearly beats, and those that it does not."""
        leader = max(self.rows, key=lambda row: row[quantity])
        pairs = self.audit.comparisons
        won = pairs[(pairs["protocol"] == self.protocol) & (pairs["quantity"] == quantity)]
        beaten = {*won[won["higher"] == leader["model"]][["model_a", "model_b"]].to_numpy().ravel()}
        others = [row["model"] for row in self.rows if row is not leader]
        return leader, [name for name in others if name in beaten], [name for name in others if name not in beaten]

    @property
    def best(self) -> list[str]:
        """Models are ranked on the animal alone, where the scenery cannot help."""
        if len(self.rows) < 2:
            return ["Only one model was tested."]
        leader, beaten, close = self._lead("map_foreground")
        name, how = leader["model"], f"on the animal alone, {self.setting}"
        if not any(map(above_chance, self.rows)):
            return [f"None is best, since none is clearly better than chance {how}."]
        if not close:
            said = [f"{name} is best {how}, and its lead is more than noise."]
        else:
            clear = f"Its lead over {listed(beaten)} is more than noise, but that" if beaten else "But its lead"
            said = [f"{name} scores highest {how}.", f"{clear} over {listed(close)} could be noise."]
        whole, beaten, _ = self._lead("map_full")
        if whole is not leader and whole["map_full"] > leader["map_full"]:
            how_clear = "by more than noise" if name in beaten else "which could be noise"
            said.append(f"On whole photos, {whole['model']} is ahead of it, {how_clear}.")
        return said


def percent(share: float) -> str:
    """With thousands of animals, chance is not 0%."""
    return f"{share:.0%}" if share >= 0.01 or not share > 0 else f"{100 * share:.1g}%"


def _are(names: list[str]) -> str:
    return "is" if len(names) == 1 else "are"
