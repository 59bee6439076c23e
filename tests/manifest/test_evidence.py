"""Labels, folders, names and columns are read as far as the data bear them out, and are otherwise asked about."""

import re
import shlex
from datetime import datetime, timedelta
from itertools import product

import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, rows_by_kind
from jaguar_utils.manifest.dates import dates_in_names, read_dates
from jaguar_utils.manifest.file_search import resolve_paths
from jaguar_utils.manifest.names import copies_by_name, stations_in_names
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.manifest.table import READ
from jaguar_utils.manifest.writing import manifest_rows
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.reading import ReadSettings

ANIMALS = [name for name in ("Ixa", "Nube", "Tiko", "Yara") for _ in range(4)]
SITES = ["Salt", "Salt", "Creek", "Creek"] * 4
SIDES = ["left", "right"] * 8
FILES = [f"IMG_{number:04}.jpg" for number in range(16)]
FRAMES = ROOT.parent / "shared/data/jaguar_frames"


def read(data, **settings):
    manifest = read_manifest(data, None, ReadSettings(**settings))
    manifest.raise_faults()
    return manifest.table.sort_values("path", key=lambda paths: paths.str[-8:], ignore_index=True)


def answered(data, **settings):
    """It must stop. Then it is read with the first flag that the message offers."""
    with pytest.raises(UserError) as question:
        read(data, **settings)
    flag, value = shlex.split(re.search(r'--\w+ ("[^"]+"|\S*\w)', str(question.value))[0])
    return read(data, **settings | {flag[2:]: value})


def folder(tmp_path, pattern, tags=(), sidecar=""):
    """`tags` are patterns too. They go into the photo, or into the file beside it that has this suffix."""
    for number, (animal, site, side) in enumerate(zip(ANIMALS, SITES, SIDES, strict=True)):
        values = {"animal": animal, "site": site, "side": side, "n": f"{number:04}", "part": "abc"[number % 3]}
        file = tmp_path / f"{pattern.format(**values)}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        items = "".join(f"<rdf:li>{tag.format(**values)}</rdf:li>" for tag in tags)
        xmp = f"<dc:subject><rdf:Bag>{items}</rdf:Bag></dc:subject>".encode()
        Image.new("L", (8, 8)).save(file, xmp=b"" if sidecar else xmp)
        if sidecar:
            file.with_suffix(sidecar).write_bytes(xmp)
    return tmp_path


def table(tmp_path, **columns):
    pd.DataFrame({"path": FILES, "identity": ANIMALS} | columns).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("pattern", ["{site}/{animal}_{side}_{n}", "{part}/{animal}-{n}", "{part}/cam1_{animal}_{n}"])
def test_folders_that_the_names_cut_across_are_asked_about(tmp_path, pattern):
    assert answered(folder(tmp_path, pattern))["identity"].tolist() == ANIMALS


@pytest.mark.parametrize("pattern", ["{animal}/IMG_{n}", "{animal}/{site}_{side}_{n}", "{animal}/{animal}_{n}"])
def test_folders_that_nothing_speaks_against_are_animals(tmp_path, pattern):
    assert read(folder(tmp_path, pattern))["identity"].tolist() == ANIMALS


@pytest.mark.parametrize(
    "pattern", ["0{v}_{n}", "201{v}_{n}", "{animal}_enc{v}_{n}", "e{v}_f{n}", "visit{v}_left_{n}", "{letter}_{n}"]
)
def test_an_animal_s_files_may_count_its_visits(tmp_path, pattern):
    for animal, visit, frame in product(ANIMALS[:12:4], range(5), range(2)):
        name = pattern.format(animal=animal, v=visit, letter="abcde"[visit], n=frame)
        (tmp_path / animal).mkdir(exist_ok=True)
        Image.new("L", (8, 8)).save(tmp_path / animal / f"{name}.png")
    assert read(tmp_path)["identity"].value_counts().to_dict() == dict.fromkeys(ANIMALS[:12], 10)


def test_two_animals_need_one_flag(tmp_path):
    assert answered(folder(tmp_path, "{site}/IMG_{n}"))["identity"].tolist() == SITES


@pytest.mark.parametrize(
    ("pattern", "reader"),
    [("{site}_24/{animal}_{n}", read), ("{animal}_24/IMG_{n}", read), ("{part}_24/{animal}_{n}", answered)],
)
def test_a_layout_that_fits_folders_and_files_reads_the_animals(tmp_path, pattern, reader):
    assert reader(folder(tmp_path, pattern), layout="{identity}_*")["identity"].tolist() == ANIMALS


@pytest.mark.parametrize(
    ("tags", "sidecar", "reader"),
    [
        (["Individual|{animal}", "Flank|{side}"], ".jpg.xmp", read),
        (["Individuals/{animal}", "{side}"], ".xmp", read),
        (["ID:{animal}", "Side:{side}", "Species:Jaguar"], "", read),
        (["Individual|Adults", "Individual|Adults|{animal}", "{side}"], "", read),
        (["Individual|{animal}|{side}"], "", read),
        (["Individual", "{animal}", "{side}", "Individual|{animal}", "Individual|{animal}|{side} flank"], "", read),
        (["Individual|{animal}", "Body|Flank|{side}"], "", read),
        (["Our cats|{animal}", "{side}"], "", answered),
        (["{animal}", "jaguar", "{side}"], "", answered),
    ],
)
def test_keywords_give_the_animal_and_its_flank(tmp_path, tags, sidecar, reader):
    found = reader(folder(tmp_path, "{part}/IMG_{n}", tags, sidecar))
    assert (found["identity"].tolist(), found["side"].tolist()) == (ANIMALS, SIDES)


@pytest.mark.parametrize("view", ["front", "Rear", "both"])
def test_a_view_of_neither_flank_under_an_animal_is_no_animal(tmp_path, view):
    folder(tmp_path, "{part}/IMG_{n}", ["Individual|{animal}|{side}"], ".xmp")
    for sidecar in tmp_path.rglob("*.xmp"):
        sidecar.write_text(sidecar.read_text().replace("|right", f"|{view}"))
    found = read(tmp_path)
    assert (found["identity"].tolist(), found["side"].tolist()) == (ANIMALS, ["left", ""] * 8)
    assert set(found["side_source"]) == {"given"}


@pytest.mark.parametrize("group", ["Individual", "Our cats"])
def test_a_keyword_with_others_under_it_may_be_a_mother_or_a_group(tmp_path, group):
    folder(tmp_path, "{part}/IMG_{n}", [f"{group}|{{animal}}"], ".xmp")
    for sidecar in tmp_path.rglob("*.xmp"):
        sidecar.write_text(sidecar.read_text().replace("|Yara", "|Tiko|Yara"))
    told = {} if group == "Individual" else {"columns": {"identity": group}}
    assert answered(tmp_path, **told)["identity"].tolist() == [name for name in ANIMALS if name != "Tiko"]
    assert read(tmp_path, identified="Tiko", **told)["identity"].tolist() == ANIMALS


@pytest.mark.parametrize("blank", ["NA", "nan", "None", "NULL"])
def test_what_a_table_writes_for_a_blank_elsewhere_is_no_animal(tmp_path, blank):
    identities = [*ANIMALS[:13], blank, blank, blank]
    from_a_program = table(tmp_path, identity=identities, sex=["F", blank] * 8)
    assert read(from_a_program)["identity"].tolist() == ANIMALS[:13]
    assert read(from_a_program, identified=blank)["identity"].tolist() == identities
    for mothers in ([blank, "Ixa"] * 8, [blank, ""] * 8):
        assert read(table(tmp_path, identity=identities, mother=mothers))["identity"].tolist() == identities


def test_outlines_beside_the_photos_are_asked_about(tmp_path):
    found = answered(folder(tmp_path, "{animal}/IMG_{n}", sidecar=".txt"))
    assert found["mask"].tolist() == found["path"].str.replace(".jpg", ".txt").tolist()


@pytest.mark.parametrize(
    ("labels", "reader"),
    [
        (["Ixa|Nube", "Tiko_&_Cub"], read),
        (["Ixa; Nube", "Tiko and Yara"], read),
        (["-1", "0000"], read),
        (["9999", "9999"], answered),
        (["Ixa Nube", "Tiko, cub"], answered),
        (["Ixa/Nube", "Tiko-Yara"], answered),
        (["to sort"] * 9, answered),
    ],
)
def test_labels_of_nobody_or_of_several_are_left_out(tmp_path, labels, reader):
    identities = ["Ixa", "Nube", "Tiko", "Yara"] * 2
    paths = [f"{number:04}.jpg" for number in range(8 + len(labels))]
    assert reader(table(tmp_path, path=paths, identity=identities + labels))["identity"].tolist() == identities


@pytest.mark.parametrize(
    "names",
    [
        [str(number) for number in range(990, 1010)],
        [f"{number:04}" for number in range(10)],
        ["F1", "F1/1", "F1/2", "M3"],
        ["1", "2", "12", "12-1", "12_2"],
    ],
)
def test_a_catalogue_s_numbers_and_cubs_are_animals(tmp_path, names):
    assert set(read(table(tmp_path, path=range(2 * len(names)), identity=names * 2))["identity"]) == set(names)


def test_a_slash_between_two_animals_numbers_is_a_question(tmp_path):
    manifest = read_manifest(table(tmp_path, identity=["1", "2", "12", "12/1"] * 4))
    assert (len(manifest.table), manifest.faults[0].values["doubts"]) == (16, {"12/1": "joined"})


def test_a_filler_is_asked_about_if_it_has_far_more_photos_than_its_neighbour(tmp_path):
    file = table(tmp_path, identity=["0000"] * 6 + ["0001"] * 2 + ["0002", "0003"] * 4)
    assert read_manifest(file).faults[0].values["doubts"] == {"0000": "filler"}


def test_a_split_s_labels_are_judged_among_all_the_rows(tmp_path):
    identities = ["Ixa"] * 9 + ANIMALS[4:8:2] + ["Tiko"] * 2 + ANIMALS
    file = table(tmp_path, path=range(29), identity=identities, split=["test"] * 13 + ["train"] * 16)
    manifest = read_manifest(file, "test")
    assert (len(manifest.table), manifest.faults) == (13, [])


@pytest.mark.parametrize("columns", [(), READ])
def test_a_manifest_that_we_wrote_is_not_asked_about_again(tmp_path, columns):
    file = table(tmp_path, identity=["999", "junk", "Ixa", "Nube"] * 4)
    manifest = read_manifest(file, None, ReadSettings(identified="999,junk"))
    manifest_rows(manifest, tmp_path, columns).to_csv(file, index=False)
    assert read(file)["identity"].tolist() == ["999", "junk", "Ixa", "Nube"] * 4
    assert len(read(file, unidentified="999")) == 12


def test_a_much_photographed_animal_needs_one_flag_and_the_competition_s_spread_none(tmp_path):
    def sized(*sizes):
        identities = [f"J{animal}" for animal, size in enumerate(sizes) for _ in range(size)]
        return table(tmp_path, path=range(sum(sizes)), identity=identities)

    assert len(read(sized(183, 170, 60, 13))) == 426
    assert read_manifest(sized(90, 20, 13)).faults[0].values["doubts"] == {"J0": "common"}
    assert len(read(sized(90, 20, 13), identified="J0")) == 123


def test_one_name_in_two_species_is_asked_about(tmp_path):
    file = table(tmp_path, species=["ocelot"] * 2 + ["Jaguar", "jaguar"] * 7)
    assert answered(file)["identity"].tolist() == ["Ocelot Ixa"] * 2 + ["Jaguar Ixa"] * 2 + ANIMALS[4:]
    assert read(file, columns="species=none")["identity"].tolist() == ANIMALS
    assert read(table(tmp_path, species=["ocelot"] * 4 + ["jaguar"] * 12))["identity"].tolist() == ANIMALS


@pytest.mark.parametrize(
    ("columns", "name", "first"),
    [
        ({"Seite": ["L", "R"] * 8}, "side", "left"),
        ({"burst": [f"b{number // 2}" for number in range(16)]}, "encounter", "b0"),
        ({"roi": [f"{number} 2 30 40" for number in range(16)]}, "bbox", "0 2 30 40"),
        ({"left": 1, "top": 2, "width": 30, "height": 40}, "bbox", "1 2 30 40"),
    ],
)
def test_a_column_that_plainly_holds_something_is_asked_about(tmp_path, columns, name, first):
    assert answered(table(tmp_path, **columns))[name][0] == first
    assert not read(tmp_path / "t.csv", columns={name: "none"})[name].any()


@pytest.mark.parametrize("odd", ["Ambiguous", "cannot tell"])
def test_one_odd_flank_costs_only_its_own_photo_its_side(tmp_path, odd):
    assert read(table(tmp_path, flank=[odd, *SIDES[1:]]))["side"].tolist() == ["", *SIDES[1:]]


def test_the_answers_to_two_questions_can_both_be_pasted(manifest, jaguar, tmp_path):
    pd.read_csv(manifest).rename(columns={"side": "view", "encounter": "burst"}).to_csv(manifest, index=False)
    flags = "--columns", "side=view", "--columns", "encounter=burst"
    assert jaguar("check", manifest, *flags[:2])[0] == 2
    assert jaguar("check", manifest, *flags, "--out", tmp_path / "read.csv")[0] == 0
    assert pd.read_csv(tmp_path / "read.csv")[["side", "encounter"]].nunique().tolist() == [2, 16]


def test_likely_titles_are_offered_and_photos_are_found_without_their_suffix(tmp_path):
    folder(tmp_path, "images/IMG_{n}")
    file = tmp_path / "t.csv"
    pd.DataFrame({"image_id": [name[:-4] for name in FILES], "turtle_id": ANIMALS}).to_csv(file, index=False)
    assert answered(file)["identity"].tolist() == ANIMALS
    found = resolve_paths(read_manifest(file, None, ReadSettings(columns="path=image_id,identity=turtle_id")))
    assert found.table["path"].tolist() == [f"images/{name}" for name in FILES]


@pytest.mark.parametrize("pattern", ["images/IMG_{n}", "export/5f3a09c1-IMG_{n}"])
def test_a_labelling_tool_s_own_folder_does_not_hide_the_photos(tmp_path, pattern):
    there = sorted(file.relative_to(tmp_path).as_posix() for file in folder(tmp_path, pattern).rglob("*.jpg"))
    typed = [f"/data/upload/2/{path.partition('/')[2]}" for path in there]
    assert resolve_paths(read_manifest(table(tmp_path, path=typed))).table["path"].tolist() == there


@pytest.mark.parametrize(
    ("pattern", "sites"),
    [
        ("01__Station0{code}__Camera2__2012-7-22__1-53-20({n})", ["Station04"] * 2 + ["Station05"] * 2),
        ("{animal}_{site}_2024-06-0{code}_{n}", SITES[:4]),
        ("2024060{code}_104659_{site}_{n}", SITES[:4]),
        ("{animal}_2024-06-0{code}_{part}", []),
        ("{animal}_2024-06-{day}_{part}", []),
        ("{animal}_2024-06-0{code}_enc{code}_{n}", []),
        ("{side}Flank_2024-06-0{code}_{n}", []),
        ("20240601_104659_{code}", []),
        ("{animal}_{side}_20240601_{n}", []),
    ],
)
def test_a_station_is_read_wherever_it_stands(pattern, sites):
    names = [
        f"{pattern}.jpg".format(animal=animal, site=site, side=side, code=len(site), n=n, day=10 + n, part=part)
        for n, (animal, site, side, part) in enumerate(zip(ANIMALS, SITES, SIDES, ["head", "body"] * 8, strict=True))
    ]
    assert list(stations_in_names(pd.Series(names), pd.Series(ANIMALS))) == sites * 4


@pytest.mark.skipif(not FRAMES.exists(), reason="the real frames are not in ../shared/data")
def test_real_names_give_their_stations_and_times():
    names = sorted(file.name for file in FRAMES.glob("*.jpg"))
    animals = pd.Series([f"cat{number % 3}" for number in range(len(names))])
    stations, stamps = zip(*(name[:-4].split("_", 1) for name in names), strict=True)
    assert tuple(stations_in_names(pd.Series(names), animals)) == stations
    assert dates_in_names(names) == [str(datetime.strptime(stamp, "%Y%m%d_%H%M")) for stamp in stamps]


def test_a_time_may_lack_its_zeros_and_agouti_s_is_that_of_the_upload():
    names = ["01__Station04__Camera2__2012-7-2__1-53-5(0).JPG", "a_2012-12-22.jpg", "20200709093328-RCNX0001.JPG"]
    assert dates_in_names(names) == ["2012-07-02 01:53:05", "2012-12-22", ""]


@pytest.mark.parametrize(
    ("apart", "days", "kind"), [(40, 1, "upload_times"), (4000, 1, "dates_filled"), (40, 2, "dates_filled")]
)
def test_times_at_which_all_the_animals_pass_once_without_a_pause_are_no_camera_s(tmp_path, apart, days, kind):
    times = [datetime(2024, 6, 1) + timedelta(number % days, apart * number) for number in range(16)]
    paths = [f"{animal}_{time:%Y%m%d_%H%M%S}.jpg" for animal, time in zip(ANIMALS, times, strict=True)]
    dates = read_dates(read_manifest(table(tmp_path, path=paths)))
    assert list(rows_by_kind(dates.issues)) == [kind]
    assert [dates.readings[0][row] for row in range(2, 18)] == (times if kind == "dates_filled" else [None] * 16)


@pytest.mark.parametrize(
    ("names", "copies"),
    [
        ("a_jpg.rf.01 a_jpg.rf.ff", True),
        ("IMG_0001 IMG_0001_dark", True),
        ("IMG_0001_aug0 IMG_0001_aug1", True),
        ("IMG_0001 IMG_0002", False),
        ("a/IMG_0001 b/IMG_0001", False),
        ("J001_crop_1 J001_crop_2", False),
        ("lynx_2023_a lynx_2023_b", False),
        ("IMG_0001_rotated90 IMG_0001_flipH", True),
        ("2024-Aug-05 2024-Aug-27", False),
        ("CT001_Aug2021_0001 CT001_Aug2023_0450", False),
        ("CT001_cropland_0001 CT001_cropland_0450", False),
    ],
)
def test_changed_copies_of_a_photo_are_known_by_their_names(names, copies):
    first, second = copies_by_name(pd.Series(names.split()) + ".jpg", pd.Series(["J001"] * 2))
    assert (first == second, bool(first)) == (True, copies)


@pytest.mark.parametrize(("name", "copies"), [("IMG_0017", True), ("lynx_007", False)])
def test_a_frame_number_that_only_ends_like_the_identity_is_not_the_animal_s_name(name, copies):
    first, _ = copies_by_name(pd.Series([f"{name}_crop1.jpg", f"{name}_crop2.jpg"]), pd.Series(["7"] * 2))
    assert bool(first) == copies
