"""An audit's answers in a few sentences, which open the report and are all that the terminal prints."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from jaguar_utils.auditing import photo_checks
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import Row, above_chance
from jaguar_utils.present.templating import chance_percent, percent, protocol_name
from jaguar_utils.present.verdict_text import describe_verdicts
from jaguar_utils.runtime.issues import Issue
from jaguar_utils.runtime.model_names import short_names


def with_short_names(audit: Audit) -> Audit:
    """The audit, with no absolute path in the name of a model."""
    short = short_names(audit.sources)

    def shortened(issue: Issue) -> Issue:
        name = issue.values.get("model")
        return replace(issue, values={**issue.values, "model": short[name]}) if name in short else issue

    return replace(
        audit,
        table=audit.table.replace({"model": short}),
        comparisons=audit.comparisons.replace(dict.fromkeys(("model_a", "model_b", "higher"), short)),
        time_gaps=audit.time_gaps.replace({"model": short}),
        issues=list(map(shortened, audit.issues)),
        worst={short[name]: cases for name, cases in audit.worst.items()},
        models=[replace(model, name=short[model.name]) for model in audit.models],
        sources={short[name]: source for name, source in audit.sources.items()},
    )


class Answers:
    """`rows` are those of the verdicts' `protocol`, and `paper` those with all photos, in the models' order.

    The macros of `templates/answers.txt` put these findings into sentences.
    """

    def __init__(self, audit: Audit) -> None:
        self.audit = audit
        self.verdicts = describe_verdicts(audit.table)
        self.rows = [verdict.row for verdict in self.verdicts]
        self.paper = audit.table.query("protocol == 'paper'").to_dict("records")
        self.protocol = self.rows[0]["protocol"]
        self.setting = protocol_name(self.protocol, audit.photos.encounters_from).lower()
        self.warnings = [issue for issue in audit.issues if issue.severity == "warning"]
        self.warnings += photo_checks.mask_summary(audit.photos)

    def limits(self, advised: Collection[Issue]) -> list[Issue]:
        """The notes, but for those that were given with the advice."""
        return [issue for issue in self.audit.issues if issue.severity == "note" and issue not in advised]

    def above_chance(self, variant: str) -> list[str]:
        """The models that are clearly above chance on this variant."""
        return [row["model"] for row in self.rows if above_chance(row, variant)]

    @property
    def top_matches(self) -> pd.DataFrame:
        """The opening table, as text: each model's share of right top matches, and whether it knows its flanks."""

        def cell(row: Row, name: str, variant: str) -> str:
            return percent(row[name]) + ("" if above_chance(row, variant) else "*")

        def column(rows: Sequence[Row | None], name: str, variant: str) -> list[str]:
            chance = next(filter(None, rows))["chance_cmc_1"]
            return [*(cell(row, name, variant) if row else "untested" for row in rows), chance_percent(chance)]

        table = {"Model": [*(row["model"] for row in self.rows), "by chance"]}
        table["All photos"] = column(self.paper, "cmc_1_full", "full")
        if self.protocol != "paper":
            guessed = self.audit.photos.encounters_from == "appearance"
            table["Fewer bursts" if guessed else "No bursts"] = column(self.rows, "cmc_1_full", "full")
        if any(sites := [verdict.site for verdict in self.verdicts]):
            table["New site"] = column(sites, "cmc_1_full", "full")
        if self.audit.photos.cropped:
            table["Uncropped"] = [*(percent(row["cmc_1_uncropped"]) for row in self.rows), ""]
        table["Animal alone"] = column(self.rows, "cmc_1", "foreground")
        table["Knows its flanks"] = [*(verdict.knows_flanks for verdict in self.verdicts), ""]
        return pd.DataFrame(table)

    def leader(self, quantity: str) -> tuple[Row, list[str], list[str]]:
        """The model with the highest value, those that it clearly beats, and those that it does not."""
        leader = max(self.rows, key=lambda row: row[quantity])
        pairs = self.audit.comparisons
        won = (
            (pairs["protocol"] == self.protocol)
            & (pairs["quantity"] == quantity)
            & (pairs["higher"] == leader["model"])
        )
        beaten = {*pairs["model_a"][won], *pairs["model_b"][won]}
        others = [row["model"] for row in self.rows if row is not leader]
        return leader, [name for name in others if name in beaten], [name for name in others if name not in beaten]
