"""Formulas and references that need no network. Browsers draw MathML themselves, where MathJax would be fetched."""

from collections.abc import Iterator
from html import escape
from string import ascii_lowercase
from typing import Any

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from pybtex.plugin import register_plugin
from pybtex.style.formatting.plain import Style
from pybtex.style.labels import BaseLabelStyle
from sphinx.util import logging


def _visit_math(writer: Any, node: Any) -> None:
    block = isinstance(node, nodes.math_block)
    try:
        formula = tex2mathml(node.astext(), as_block=block)
    except (MathError, AttributeError) as error:  # the second for an & outside any environment
        logging.getLogger(__name__).warning("The formula %r cannot be drawn: %s", node.astext(), error, location=node)
        formula = f"<code>{escape(node.astext())}</code>"
    tag = "div" if block else "span"
    number = f'<span class="eqno">({node["number"]})</span>' if node.get("number") else ""
    writer.body.append(f"{writer.starttag(node, tag, '', CLASS='formula')}{number}{formula}</{tag}>")
    raise nodes.SkipNode


def _author_and_year(entry: Any) -> str:
    people = entry.persons.get("author") or entry.persons.get("editor", [])
    names = [" ".join(map(str, person.rich_prelast_names + person.rich_last_names)) for person in people]
    authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    return f"{authors or entry.key}, {entry.fields.get('year', 'n.d.')}"


class AuthorYearLabels(BaseLabelStyle):
    """Label each reference as the text cites it. Those that would share a label get a letter each."""

    def format_labels(self, sorted_entries: list[Any]) -> Iterator[str]:
        labels = list(map(_author_and_year, sorted_entries))
        for index, label in enumerate(labels):
            letter = ascii_lowercase[labels[:index].count(label) % 26]
            yield label + letter if labels.count(label) > 1 else label


class AuthorYear(Style):
    default_label_style = AuthorYearLabels


def register(app: Any) -> None:
    app.add_html_math_renderer("mathml", (_visit_math, None), (_visit_math, None))
    register_plugin("pybtex.style.formatting", "author_year", AuthorYear)
