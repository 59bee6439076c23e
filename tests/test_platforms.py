"""The tested versions can be installed, with no compiler, on each platform that the guide names."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT
from jaguar_utils.runtime import errors, files
from jaguar_utils.runtime.shell import command_line

PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"]


def resolve(platform, constraints="constraints.txt"):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--constraint", constraints]
    command += ["--extra", "test", "--python-platform", platform, "--python-version", "3.11", "--only-binary", ":all:"]
    settings = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_dependencies_resolve(platform):
    ended = resolve(platform)
    assert (ended.returncode, "\ntorch==" in ended.stdout) == (0, True), ended.stderr


@pytest.mark.slow
def test_an_intel_mac_is_rightly_left_out():
    assert "no usable wheels" in " ".join(resolve("x86_64-apple-darwin").stderr.split())


@pytest.mark.slow
def test_what_colab_s_kernel_runs_on_need_not_be_upgraded(tmp_path):
    (pins := tmp_path / "colab.txt").write_text("ipython==7.34.0\nipykernel==6.17.1\njupyter-client==7.4.9\n")
    ended = resolve(PLATFORMS[0], pins)
    assert (ended.returncode, "\nipython==7.34.0" in ended.stdout) == (0, True), ended.stderr


def test_a_command_is_quoted_for_this_machine_s_shell(monkeypatch):
    words = "--out", r"C:\photos\a.csv", "D:\\my cats\\", "a,b", "it's", 'a"b', ""
    assert command_line(*words[2:5]) == r"""'D:\my cats\' a,b 'it'"'"'s'"""
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(*words) == r'''--out C:\photos\a.csv "D:\my cats\\" "a,b" "it's" "a""b" ""'''


def test_a_file_that_a_scanner_holds_for_a_moment_is_replaced(tmp_path, monkeypatch):
    rename, held = Path.replace, iter([True, True, False] * 2)

    def replace(source, target):
        if next(held):
            raise PermissionError("in use by another process")
        rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    files.write_together({tmp_path / "a": "first"})
    with files.replacing(tmp_path / "a") as temporary:
        temporary.write_text("second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["second"]


def test_installing_an_extra_leaves_a_clone_editable_and_a_wheel_in_place(monkeypatch, tmp_path):
    assert '--editable ".[paper]"' in errors.missing_libraries("no_such_module")[0]
    monkeypatch.setattr(errors, "__file__", str(tmp_path / "jaguar_utils/runtime/errors.py"))
    assert errors.missing_libraries("no_such_module", extra="datasets")[0].endswith('`pip install "datasets>=4"`.')
