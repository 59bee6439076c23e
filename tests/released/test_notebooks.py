"""The notebooks of 44912af, unchanged, run on this package and give the tables that they gave."""

import json
import lzma

import pytest
from released import cases
from released.cases import PLACEHOLDER, RELEASED, assert_same_table, parse_table, tolerances, unpack

pytestmark = pytest.mark.slow

# Columns that hold wording, which may change.
WORDING = {"quantity", "source", "published", "this_study"}
# The simulator's pixels depend on the processor, so numbers are compared only in a table that uses no photo.
# `coverage` uses none, but it measures the intervals, which were too narrow.
WITHOUT_PHOTOS = ("power",)


def released_tables(part, folder):
    text = lzma.decompress((RELEASED / "chapters.json.xz").read_bytes()).decode()
    return json.loads(text.replace(PLACEHOLDER, folder.as_posix()))[part]


def assert_same_tables(chapter, found, released, with_numbers):
    assert released.keys() - found.keys() == set(), f"{chapter} has lost tables"
    for name, text in released.items():
        table = parse_table(text)
        ignore = WORDING if name in with_numbers else WORDING | set(table.select_dtypes("number"))
        assert_same_table(parse_table(found[name]), table, tolerances(table, 1e-4), ignore, f"{chapter}.{name}")


def test_a_book_from_jaguar_new_builds_without_a_warning_and_gives_the_same_tables(tmp_path):
    """It holds every released notebook but `validity`. Only their links and their default study were changed."""
    found = cases.build_book(unpack(tmp_path, "book.tar.xz", "trained.tar.xz"))
    for chapter, tables in released_tables("book", tmp_path).items():
        assert (tmp_path / f"my-book/_build/html/chapters/{chapter}.html").exists()
        assert_same_tables(chapter, found[chapter], tables, with_numbers=tables)


@pytest.mark.parametrize("chapter", ["validity", "fills"])
def test_a_chapter_that_uses_the_simulator_gives_the_same_tables(jaguar, tmp_path, monkeypatch, chapter):
    monkeypatch.chdir(unpack(tmp_path, "book.tar.xz", "simulated.csv") / "my-book")
    found = cases.run_simulated(jaguar, tmp_path, chapter)
    assert_same_tables(chapter, found, released_tables("simulated", tmp_path)[chapter], with_numbers=WITHOUT_PHOTOS)
