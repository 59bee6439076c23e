"""Put an `Issue` into words. Each file in `sentences/` holds Jinja templates, by the kind of issue.

A template is given the issue's `values`, its `rows`, and `photos`, which counts those rows: "1 photo", "12 photos".
"""

from functools import cache
from pathlib import Path

import yaml

from jaguar_utils.present.templating import TEMPLATES
from jaguar_utils.runtime.errors import count
from jaguar_utils.runtime.issues import Issue

SENTENCES = Path(__file__).with_name("sentences")


@cache
def templates() -> dict[str, str]:
    by_kind: dict[str, str] = {}
    for file in SENTENCES.glob("*.yml"):
        by_kind |= yaml.safe_load(file.read_bytes())
    return by_kind


compiled = cache(TEMPLATES.from_string)


def sentence(issue: Issue) -> str:
    template = compiled(templates()[issue.kind])
    return template.render(issue.values, rows=issue.rows, photos=count(len(issue.rows), "photo")).strip()
