"""`Issue`: something that a step found, as data. Its words are in `present/sentences/`, under its kind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Issue:
    """A note tells the reader something, a warning says that a result may be wrong, and a fault must be fixed.

    `rows` are the photos that it is about, by the manifest's column `row`. `values` fill in its sentence.
    """

    kind: str
    severity: Literal["note", "warning", "fault"]
    rows: tuple[int, ...]
    values: Mapping[str, Any]

    def __str__(self) -> str:
        # The one import against the flow, so that an issue can be printed or raised wherever it is found.
        from jaguar_utils.present.wording import sentence

        return sentence(self)


def note(kind: str, rows: Iterable[int] = (), **values: Any) -> Issue:
    return Issue(kind, "note", tuple(rows), values)


def warning(kind: str, rows: Iterable[int] = (), **values: Any) -> Issue:
    return Issue(kind, "warning", tuple(rows), values)


def fault(kind: str, rows: Iterable[int] = (), **values: Any) -> Issue:
    return Issue(kind, "fault", tuple(rows), values)


def of_kind(issues: Iterable[Issue], *kinds: str) -> list[Issue]:
    return [issue for issue in issues if issue.kind in kinds]


def in_words(issues: Iterable[Issue]) -> list[str]:
    return [str(issue) for issue in issues]
