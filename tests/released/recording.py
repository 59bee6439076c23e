"""What each release's `record.py` needs to write its folder."""

import contextlib
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from jaguar_utils.cli import main


def jaguar(*words):
    with patch("sys.argv", ["jaguar", *map(str, words)]), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main()
        except SystemExit as ended:
            return ended.code, printed.getvalue()


def write_json(file, sections):
    """One line for each entry of each section."""
    parts = [
        f"{json.dumps(title)}: {{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        for title, entries in sections.items()
    ]
    file.write_text("{\n" + "\n},\n".join(parts) + "\n}\n}\n")


def archive(target, folder):
    with tarfile.open(target, "w:xz") as packed:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            entry = tarfile.TarInfo(file.relative_to(folder.parent).as_posix())
            entry.size = file.stat().st_size
            packed.addfile(entry, io.BytesIO(file.read_bytes()))


def run_each(*steps):
    """Give each step an empty folder and an empty store."""
    for step in steps:
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["JAGUAR_CACHE"] = f"{temporary}/store"
            step(Path(temporary).resolve())
