"""Where the book's own files are: in a checkout, or inside the installed package."""

from pathlib import Path

PACKAGE = Path(__file__).parent
SHIPPED = PACKAGE / "_project" if (PACKAGE / "_project").is_dir() else PACKAGE.parent


def project() -> Path:
    """The book that the working folder is in, so that edited chapters count, or else the one that was shipped."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if all((folder / name).exists() for name in ("_config.yml", "notebooks", "book/_toc.yml")):
            return folder
    return SHIPPED


def demo_rows() -> Path:
    own = project() / "data_manifest.csv"
    return own if own.exists() else SHIPPED / own.name
