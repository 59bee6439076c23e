"""Figures, tables, chapter pages and the report."""

import re
from typing import Any

import jinja2
from markupsafe import Markup, escape

# The key, in an output's metadata, under which the chapter runner finds a table's CSV and a figure's description.
METADATA = "jaguar"


def coded(text: str) -> Markup:
    """Escape a message for HTML, and set what it has in backticks as code."""
    # As plain `str`, since substituting in `Markup` would escape the tags too.
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def render(template: str, **values: Any) -> str:
    """Fill in a template. Every value that is not `Markup` is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaguar_utils.present"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {}  # not sorted: Bokeh defines each object where it first comes
    return environment.get_template(template).render(coded=coded, **values)
