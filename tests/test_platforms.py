"""The tested versions can be installed, with no compiler, on each platform that the guide names."""

import os
import subprocess
import sys

import pytest

from helpers import ROOT
from jaguar_utils.runtime import errors

PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"]


def resolve(platform):
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--constraint", "constraints.txt"]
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


def test_installing_an_extra_leaves_a_clone_editable_and_a_wheel_in_place(monkeypatch, tmp_path):
    assert '--editable ".[paper]"' in errors.missing_libraries("no_such_module")[0]
    monkeypatch.setattr(errors, "__file__", str(tmp_path / "jaguar_utils/runtime/errors.py"))
    assert errors.missing_libraries("no_such_module", extra="datasets")[0].endswith('`pip install "datasets>=4"`.')
