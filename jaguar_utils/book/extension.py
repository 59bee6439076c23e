"""The Sphinx extension that `_config.yml` names as `jaguar_utils.book`."""

import contextlib
import os
from html import escape
from pathlib import Path
from typing import Any

from jaguar_utils.book import build, chapters, publishing, typesetting
from jaguar_utils.runtime.errors import exit_with_message
from jaguar_utils.runtime.files import write_together
from jaguar_utils.runtime.parallel import sleep_when_idle
from jaguar_utils.study.loading import study_file

UNFINISHED = "unfinished"  # a file that exists while Sphinx writes


def _execute_chapters(app: Any, config: Any) -> None:
    sleep_when_idle()
    source = Path(app.srcdir)
    with exit_with_message():
        with contextlib.chdir(source.parent):
            chosen = chapters.default_study(config.jaguar_study)
        study_path = study_file(chosen)  # `JAGUAR_STUDY` is relative to the folder that the user is in
        with contextlib.chdir(source.parent):
            banner = build.execute_all(study_path, source / "chapters")
    config.html_theme_options["announcement"] = escape(banner)
    if repository := os.environ.get("GITHUB_REPOSITORY"):  # set by the workflow that publishes the book
        config.html_theme_options.update(repository_url=f"https://github.com/{repository}", use_repository_button=True)


def _start_pages(app: Any, environment: Any, *changes: object) -> list[str]:
    """After a build that was killed, every page is out of date. Sphinx would take half a page for a whole one."""
    marker = Path(app.doctreedir, UNFINISHED)
    killed = marker.exists()
    write_together({marker: ""})
    return sorted(environment.found_docs) if killed else []


def _finish_pages(app: Any, error: Exception | None) -> None:
    if error is None:
        Path(app.doctreedir, UNFINISHED).unlink(missing_ok=True)
        # Sphinx never removes a picture, and an earlier build's may show other photos.
        for chapter in Path(app.srcdir).glob("chapters/*.ipynb"):
            for file in Path(app.outdir).glob(f"_images/{chapter.stem}-*.png"):
                if file.name not in {name for _, name in app.env.images.values()}:
                    file.unlink()


def _qualify_banner(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """The study's name alone would be wrong at the top of a page that has results from other photos."""
    banner = app.config.html_theme_options["announcement"]
    if page.startswith("guide/"):
        context["theme_announcement"] = f"The guide's numbers are not from this run. {banner}"
    elif 'class="recorded"' in context.get("body", ""):
        context["theme_announcement"] = (
            f"Recorded results are from real tigers and nyala. The rest is this run. {banner}"
        )


def _drop_repeated_scripts(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """Sphinx 7 lists an extension's inline script twice, and a browser refuses to declare a constant again."""
    scripts = context["script_files"]
    scripts[:] = {getattr(script, "attributes", {}).get("body") or script: script for script in scripts}.values()


def setup(app: Any) -> dict[str, bool]:
    app.setup_extension("sphinx.ext.napoleon")  # for the docstrings in the API reference
    app.setup_extension("sphinx.ext.githubpages")  # writes .nojekyll, without which GitHub hides `_static`
    app.add_config_value("jaguar_study", "demo", "env", [str])
    typesetting.register(app)
    app.connect("config-inited", _execute_chapters)
    app.connect("env-get-outdated", _start_pages)
    app.connect("doctree-read", publishing.name_figures, priority=400)  # before Sphinx collects the pictures
    app.connect("html-page-context", _qualify_banner)
    app.connect("html-page-context", _drop_repeated_scripts)
    app.connect("build-finished", _finish_pages)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
