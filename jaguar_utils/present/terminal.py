"""What `jaguar audit` prints: the report's answers and advice, as plain text."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

from jaguar_utils.auditing.audit import Audit
from jaguar_utils.auditing.verdicts import above_chance
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.present.advice import Commands, advise
from jaguar_utils.present.answers import Answers, with_short_names
from jaguar_utils.present.tables import AT_CHANCE
from jaguar_utils.runtime.errors import count


def _wrapped(sentences: Iterable[str], start: str = "  ") -> str:
    indents = {"initial_indent": start, "subsequent_indent": " " * len(start)}
    return textwrap.fill(" ".join(sentences), 100, **indents, break_long_words=False, break_on_hyphens=False)  # type: ignore[arg-type]


def summary(audit: Audit, folder: Path, notes: Iterable[str]) -> str:
    """`notes` are more limits to list."""
    answers = Answers.of(audit := with_short_names(audit))
    photos, advice, table = audit.photos, advise(answers, Commands(audit, folder, folder)), answers.top_matches
    ratios = [f"{Estimate.from_columns(row, 'bg_fg'):.2f}" if above_chance(row) else AT_CHANCE for row in answers.rows]
    table.insert(len(table.columns) - 1, "BG/FG", [*ratios, ""])
    lines = [f"{photos.label}. {count(len(photos), 'photo')} of {count(len({*photos.identities}), 'animal')}."]
    lines += [_wrapped([warning], "Warning: ") for warning in answers.warnings]
    lines += ["", "How often the top match is the right animal:", textwrap.indent(table.to_string(index=False), "  ")]
    ratio = "BG/FG is mAP on the background alone, divided by mAP on the animal alone."
    lines += [_wrapped([answers.key, ratio, *answers.at_chance])]
    lines += ["", "The background:", _wrapped(answers.background), "", "The best model:", _wrapped(answers.best)]
    limits = [*answers.limits(why for step in advice for why in step.why), *notes]
    limits += [f"Skipped {fault}" for fault in photos.manifest.skipped]
    lines += ["", "Limits and notes:", *(f"- {note}" for note in limits)] if limits else []
    lines += ["", "What to do next:"] if advice else []
    for number, step in enumerate(advice, start=1):
        lines += [_wrapped([f"{step.title}.", *step.why], f"{number}. "), *(f"     {one}" for one in step.commands)]
    return "\n".join(
        [*lines, "", f"Open {folder / 'report.html'}. It explains all this, and links to the other files."]
    )
