"""Executes chapters: one for `jaguar run`, or all of them as a Sphinx extension of the book's build."""

from typing import Any


def setup(app: Any) -> dict[str, bool]:
    from jaguar_utils.book.build import prepare

    app.setup_extension("sphinx.ext.napoleon")  # for the docstrings in the API reference
    app.add_config_value("jaguar_study", "demo", "env", [str])
    app.connect("config-inited", prepare)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
