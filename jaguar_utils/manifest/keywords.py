"""The keywords that digiKam, Lightroom or Bridge wrote into photos or beside them, as a table."""

import html
import re
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd

from jaguar_utils.manifest.cells import is_unidentified, parse_side
from jaguar_utils.manifest.columns import heading
from jaguar_utils.manifest.headers import read_header

LISTS = re.compile(r"<\w+:(?:subject|hierarchicalSubject|TagsList|LastKeywordXMP)\b(.*?)</rdf:(?:Bag|Seq)>", re.DOTALL)
NO_GROUP = "keywords"

Keyword = tuple[str, ...]  # its levels, from the widest group


def _levels(text: str) -> Keyword:
    """A colon parts the levels only where no bar or slash does."""
    separator = "[|/]" if re.search("[|/]", text) else r"[:>=\\]"
    return tuple(level.strip() for level in re.split(separator, text))


def _keywords(photo: Path) -> set[Keyword]:
    """A file beside the photo wins, since a program that writes those leaves the photo as it was."""
    sidecars = [Path(f"{name}.{suffix}") for name in (photo, photo.with_suffix("")) for suffix in ("xmp", "XMP")]
    sidecar = next(filter(Path.is_file, sidecars), None)
    lists = sidecar and LISTS.findall(sidecar.read_text("utf-8", "replace"))
    if not lists and (header := read_header(photo)):
        lists = LISTS.findall(header.xmp.decode(errors="replace"))
    return {_levels(html.unescape(text)) for text in re.findall(r"<rdf:li[^>]*>([^<]+)<", "".join(lists or ()))}


def _flank_apart(keyword: Keyword, animals_group: str) -> list[Keyword]:
    """A view under an animal, as in Individual|Bo|left, is a keyword of its own. But an animal may be called L."""
    *above, word = keyword
    under_an_animal = any(re.fullmatch(animals_group, heading(level)) for level in above[:-1])
    side = parse_side(word)
    if under_an_animal and len(word) > 1 and side is not None and not is_unidentified(word):
        return [tuple(above), ("flank", side or word)]
    return [keyword]


def keyword_table(photos: list[Path], animals_group: str) -> tuple[pd.DataFrame, frozenset[str]]:
    """A column for each group, such as `individual` for Individual|Males|Bo. Several in one cell are joined by bars.

    A keyword in no group that most photos have, such as the species, is left out. So is one that is another's group,
    unless it is all that a photo has under a title that fits the pattern `animals_group`. It may then be a mother with
    her cubs under her, or a group such as Males. Those doubtful keywords are returned with the table.
    """
    keywords = [
        {part for keyword in _keywords(photo) for part in _flank_apart(keyword, animals_group)} for photo in photos
    ]
    uses = Counter(keyword for some in keywords for keyword in some)
    groups = {level for keyword in uses for level in keyword[:-1]}
    rows = []
    parents = set()
    for some in keywords:
        cells = defaultdict(set)
        own_groups = {level for keyword in some for level in keyword[:-1]}
        for *above, word in some:
            if not above and (side := parse_side(word)):
                above = ["flank"]
                word = side
            if word not in own_groups and (above or uses[word,] < 0.9 * len(photos)):
                for group in above or [NO_GROUP]:
                    cells[heading(group)].add(word)
        row = {}
        for title, words in cells.items():
            if words - groups:
                row[title] = "|".join(sorted(words - groups))
            elif re.fullmatch(animals_group, title):
                row[title] = "|".join(sorted(words))
                parents |= words
        rows.append(row)
    return pd.DataFrame(rows, range(len(rows)), dtype="str").fillna("").sort_index(axis=1), frozenset(parents)
