"""Tables as CSV that a spreadsheet cannot run as formulas, and that reads back as it was."""

import re
from typing import Any

FORMULA = r"'*[=+@\t\r-]"  # text that has apostrophes already gets one more, so that removing one always undoes it


def _escape(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell


def to_csv(table: Any, digits: int = 6) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escaped = table.map(_escape).rename(columns=_escape)
    return escaped.to_csv(index=False, float_format=f"%.{digits}g", lineterminator="\n")
