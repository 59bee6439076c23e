"""Fill in the Jinja templates of pages, reports and sentences."""

import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

from jaguar_utils.runtime.errors import choices, count, first_few, listed

# The key, in an output's metadata, under which the chapter runner finds a table's CSV and a figure's description.
METADATA = "jaguar"


def coded(text: object) -> Markup:
    """Escape a message for HTML, and set what it has in backticks as code."""
    # As plain `str`, since substituting in `Markup` would escape the tags too.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


TEXT = jinja2.Environment(loader=jinja2.PackageLoader("jaguar_utils.present"), undefined=jinja2.StrictUndefined)
TEXT.globals.update(choices=choices, coded=coded, count=count, first_few=first_few, listed=listed)
TEXT.filters.update(quoted=repr, thousands="{:,}".format, percent="{:.0%}".format)
TEXT.policies["json.dumps_kwargs"] = {}  # not sorted: Bokeh defines each object where it first comes
HTML = TEXT.overlay(autoescape=True)


def render(template: str, **values: Any) -> str:
    """Fill in a file of `templates/`. In a page, every value that is not `Markup` is escaped."""
    environment = TEXT if template.endswith((".txt", ".md")) else HTML
    return environment.get_template(template).render(values)
