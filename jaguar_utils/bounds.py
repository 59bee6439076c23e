"""The most that is accepted. Each is far above what people bring, and is checked before the costly step."""

from pathlib import Path

from jaguar_utils.errors import UserError

MOST_PHOTOS = 250_000  # or rows
MOST_PIXELS = 150_000_000
MOST_TABLE_BYTES = 500_000_000
MOST_STUDY_BYTES = 10_000_000
DIVIDE = "Divide the photos into several sets."


def refuse_large(file: Path, most: int, size: int | None = None) -> None:
    """`size` takes the place of the file's own, for one that is compressed."""
    size = file.stat().st_size if size is None else size
    if size > most:
        raise UserError(f"{file}: holds {size / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f}. Check the path.")


def refuse_many(file: Path, number: int, what: str) -> None:
    if number > MOST_PHOTOS:
        raise UserError(f"{file}: has more than {MOST_PHOTOS:,} {what}, which is the limit. {DIVIDE}")
