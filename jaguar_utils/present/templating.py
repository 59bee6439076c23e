"""Fill in the Jinja templates of pages, reports and sentences."""

import re
import textwrap
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from jaguar_utils.auditing import trust
from jaguar_utils.auditing.verdicts import above_chance, can_match
from jaguar_utils.measure.statistics import Estimate
from jaguar_utils.runtime.errors import choices, count, first_few, listed

# The key, in an output's metadata, under which the chapter runner finds a table's CSV and a figure's description.
METADATA = "jaguar"


def protocol_name(protocol: str, encounters_from: str) -> str:
    """A protocol in words. Encounters that were guessed from appearance do not leave all bursts out."""
    if protocol == "cross_encounter":
        return "Across inferred encounters" if encounters_from == "appearance" else "With bursts left out"
    return "Across sites" if protocol == "cross_site" else "With all photos, bursts included"


def coded(text: object) -> Markup:
    """Escape a message for HTML, and set what it has in backticks as code."""
    # As plain `str`, since substituting in `Markup` would escape the tags too.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def one_paragraph(text: object) -> str:
    """Join the lines that a template has written."""
    return " ".join(str(text).split())


def wrapped(text: object, start: str) -> str:
    """A paragraph for the terminal, with a hanging indent. A path or a flag is never broken."""
    indent = " " * len(start)
    return textwrap.fill(
        one_paragraph(text),
        100,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def percent(share: float) -> str:
    return f"{Estimate(share):.0%}"


def chance_percent(share: float) -> str:
    """With thousands of animals, chance is not 0%."""
    return f"{100 * share:.1g}%" if 0 < share < 0.01 else percent(share)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaguar_utils.present"),
    undefined=jinja2.StrictUndefined,
    autoescape=jinja2.select_autoescape(["html", "js"], default_for_string=False),
)
TEMPLATES.globals.update(
    choices=choices, coded=coded, count=count, first_few=first_few, listed=listed, protocol_name=protocol_name
)
TEMPLATES.filters.update(quoted=repr, joined=one_paragraph, paragraph=wrapped, thousands="{:,}".format, percent=percent)
TEMPLATES.globals.update(above_chance=above_chance, can_match=can_match, Estimate=Estimate, trust=trust)
TEMPLATES.filters["chance"] = chance_percent
TEMPLATES.tests["measured"] = pd.notna
TEMPLATES.policies["json.dumps_kwargs"] = {}  # not sorted: Bokeh defines each object where it first comes


def render(template: str, **values: Any) -> str:
    """Fill in a file of `templates/`. In a page, every value that is not `Markup` is escaped."""
    return TEMPLATES.get_template(template).render(values)
