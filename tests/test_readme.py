"""The README's figures are those of the records and of the guide's benchmarks, and its map is that of the package."""

import re

import pandas as pd

from helpers import ROOT

PACKAGE = ROOT / "jaguar_utils"
README = (ROOT / "README.md").read_text("utf-8")
PROSE = " ".join(README.split())  # so that a sentence may be wrapped anywhere
SPEED = (ROOT / "book/guide/results/speed.md").read_text("utf-8")
ACCURACY = (ROOT / "book/guide/results/accuracy.md").read_text("utf-8")


def table_under(header, page):
    """The cells of each row of the table whose first column has this header."""
    table = page[page.index(f"\n| {header} |") :].strip().partition("\n\n")[0]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]


def row_named(name, header, page):
    (row,) = [row for row in table_under(header, page) if row[0] == name]
    return row


def recorded(table):
    return pd.read_csv(ROOT / f"results/tigers/{table}.csv")


def test_bg_fg_on_the_tigers_is_the_recorded_one():
    assert f"On {recorded('data.flanks')['photos'].sum()} photos of Amur tigers" in PROSE
    rows = recorded("frozen_sweep.without_bursts").set_index("model")
    networks = rows.query("kind == 'pretrained'")["bg_fg"]
    assert len(networks) == 8
    assert f"BG/FG runs from {networks.min():.2f} to {networks.max():.2f} for eight pretrained" in PROSE
    assert f"{rows.at['sift', 'bg_fg']:.2f} for SIFT" in PROSE


def test_the_gain_over_sift_is_the_recorded_one():
    row = recorded("mitigation.against_sift").iloc[0]
    assert f"{row.outcome} SIFT there: its gain in mAP is {row.gain:.3f}, from {row.gain_low:.3f} to" in PROSE


def test_the_verdicts_on_mixtures_are_those_of_the_guide():
    *words, wrong = pd.DataFrame(table_under("Planted share", ACCURACY)).iloc[:, 2:].astype(int).sum()
    assert wrong == 0
    assert (
        f"{sum(words)} planted mixtures of pattern, scene and outline get no wrong verdict, and {words[-1]} get"
        in PROSE
    )


def test_the_real_frames_are_those_of_the_benchmark():
    frames = re.search(r"On (\d+) camera-trap frames", ACCURACY)[1]
    assert f"only {frames} real camera-trap frames" in PROSE


def test_the_size_of_an_installation_is_the_measured_one():
    _, state, _ = row_named("`make install`", "Command", SPEED)
    size = re.search(r"[\d.]+ GB", state)[0]
    assert f"up to {size}" in PROSE


def test_the_time_of_a_build_is_the_measured_one():
    _, _, time = row_named("`make book`", "Command", SPEED)
    minutes = round(pd.Timedelta(time) / pd.Timedelta(minutes=1))
    assert f"the book builds in about {minutes} minutes" in PROSE


def test_the_time_of_the_chapter_on_tigers_is_the_measured_one():
    _, _, time = row_named("`jaguar run frozen_sweep --study tigers -p models resnet18`", "Command", SPEED)
    assert f"on real tigers, in {round(pd.Timedelta(time) / pd.Timedelta(minutes=1))} minutes" in PROSE


def test_the_gain_over_the_peer_is_that_of_the_default_settings():
    _, work, peer, times = row_named("`embedding`", "Part", SPEED)
    assert "default settings" in work
    assert f" {times} times as fast as by {peer.split()[0]}" in PROSE


def test_the_map_names_every_part_of_the_package():
    named = {name for row in table_under("Folder", README) for name in re.findall(r"`([\w.]+)/?`", row[0])}
    folders = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}
    modules = {file.name for file in PACKAGE.glob("*.py")} - {"__init__.py"}
    assert named == folders | modules


def test_each_function_is_where_the_map_says():
    for _, function, link in table_under("What", README):
        file = ROOT / re.search(r"\((.*)\)", link)[1]
        assert f"def {function.strip('`')}(" in file.read_text("utf-8")


def test_every_link_leads_to_a_file():
    targets = re.findall(r"\]\((?!https:)([^)#]+)", README)
    assert [target for target in targets if not (ROOT / target).exists()] == []
