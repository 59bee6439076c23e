"""Execute chapters: one for `jaguar run`, or all of them as a Sphinx extension of the book's build."""

from typing import Any

from jaguar_utils.runtime.errors import UserError


def setup(app: Any) -> dict[str, bool]:
    from jaguar_utils.book import build, publishing, typesetting

    app.setup_extension("sphinx.ext.napoleon")  # for the docstrings in the API reference
    app.add_config_value("jaguar_study", "demo", "env", [str])
    app.setup_extension("sphinx.ext.githubpages")  # writes .nojekyll, without which GitHub hides `_static`
    typesetting.register(app)
    app.connect("doctree-read", publishing.name_figures, priority=400)  # before Sphinx collects the pictures
    app.connect("html-page-context", build.mark_recorded_page)
    app.connect("config-inited", build.prepare)
    app.connect("env-get-outdated", build.start_pages)
    app.connect("build-finished", build.finish_pages)
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def load_ipython_extension(shell: Any) -> None:
    """Make a chapter's kernel report any kind of `UserError` under that name, which is all that papermill passes on."""

    def show(shell: Any, kind: type, error: UserError, traceback: Any, **_: Any) -> None:
        shell.showtraceback((UserError, error, traceback))

    shell.set_custom_exc((UserError,), show)
