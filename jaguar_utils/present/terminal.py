"""What `jaguar audit` and `jaguar check` print."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from jaguar_utils.auditing import photo_checks
from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import MIN_IDENTITIES, above_chance
from jaguar_utils.measure.protocols import protocols
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.photos.collection import Photos
from jaguar_utils.present.advice import advise
from jaguar_utils.present.answers import Answers, with_short_names
from jaguar_utils.present.commands import Commands
from jaguar_utils.present.notes import data_summary
from jaguar_utils.present.tables import AT_CHANCE
from jaguar_utils.present.templating import render
from jaguar_utils.runtime.issues import Issue
from jaguar_utils.runtime.samples import evenly_spaced


def summary(audit: Audit, folder: Path, more_limits: Iterable[Issue]) -> str:
    """The report's answers and advice."""
    audit = with_short_names(audit)
    answers = Answers(audit)
    advice = advise(answers, Commands(audit, folder, folder))
    table = answers.top_matches
    ratios = [f"{Estimate.from_columns(row, 'bg_fg'):.2f}" if above_chance(row) else AT_CHANCE for row in answers.rows]
    table.insert(len(table.columns) - 1, "BG/FG", [*ratios, ""])
    limits = [*answers.limits([issue for step in advice for issue in step.issues]), *more_limits]
    return render(
        "terminal.txt", photos=audit.photos, answers=answers, advice=advice, table=table, limits=limits, folder=folder
    )


def what_was_read(photos: Photos, table: pd.DataFrame) -> str:
    """The counts, some rows of the photos' manifest, and what can be measured."""
    return render(
        "check.txt",
        counts=data_summary(photos),
        rows=evenly_spaced(table, 4).map(lambda cell: cell if len(cell) <= 40 else f"...{cell[-37:]}"),
        protocols=protocols(photos.table),
        can=photo_checks.measurable(photos),
        encounters_from=photos.encounters_from,
        animals_for_verdict=MIN_IDENTITIES,
    )
