"""Files as field programs write them. Each is read as it was meant, or stops with the flag that settles it."""

import base64
import json
import math
import re
import shlex
import struct
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import blocks, photos_of
from jaguar_utils.manifest.cells import is_unidentified, parse_box
from jaguar_utils.manifest.headers import TURNS
from jaguar_utils.manifest.inline_masks import run_lengths
from jaguar_utils.manifest.reading import read_manifest
from jaguar_utils.manifest.shapes import read_shapes
from jaguar_utils.photos.annotations import fit_annotations
from jaguar_utils.photos.decoding import read_mask

BOX = 40, 8, 44, 24  # off centre in both directions, and past the edge if its corner is read as its size
MASK = np.pad(np.ones((24, 44), bool), ((8, 32), (40, 12)))
SHOTS = pd.DataFrame(
    (f"P{n}.jpg", ("Ixa", "Nube", "Tiko")[n // 4], ("Salt", "Creek")[n % 2], f"2024-05-{13 + n} 21:{n:02}:30")
    for n in range(12)
).set_axis(["file", "identity", "site", "date"], axis=1)
ROWS = [*SHOTS.itertuples()]


def photo(file, number, tags=None, inner=None, turn=None, **options):
    """A finely patterned animal on a plain scene. `turn` is applied to the pixels."""
    pixels = np.where(MASK[..., None], blocks(number, size=2), np.uint8(60 + 5 * number))
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif.update(tags or {})
    exif.get_ifd(0x8769).update(inner or {})
    file.parent.mkdir(parents=True, exist_ok=True)
    (image if turn is None else image.transpose(turn)).save(file, exif=exif.tobytes(), **options)


@pytest.fixture
def flat(tmp_path):
    for row in ROWS:
        photo(tmp_path / "in" / row.file, row.Index)
    return tmp_path / "in"


@pytest.fixture
def read(jaguar, tmp_path):
    """What `check --out` writes, in the order of `SHOTS`. With `stops`, it must first stop and offer that flag."""

    def run(data, *flags, stops=""):
        if stops:
            status, printed = jaguar("check", data, *flags)
            assert (status, stops in printed) == (2, True), printed
        status, printed = jaguar("check", data, *flags, *shlex.split(stops), "--out", out := tmp_path / "read.csv")
        assert status == 0, printed
        assert jaguar("check", out)[0] == 0
        table = pd.read_csv(out, dtype=str, keep_default_na=False)
        out.unlink()
        numbers = [
            round((Image.open(tmp_path / path).convert("L").getpixel((2, 2)) - 60) / 5) for path in table["path"]
        ]
        return table.set_axis(numbers).sort_index()

    return run


def saved(table, file):
    table.to_excel(file, index=False) if file.suffix == ".xlsx" else table.to_csv(file, index=False)
    return file


def assert_shots(table, *columns, rows=SHOTS.index):
    assert table[["identity", *columns]].to_dict() == SHOTS.loc[rows, ["identity", *columns]].to_dict()


def assert_boxes(table):
    assert np.array([*map(parse_box, table["bbox"])]) == pytest.approx(np.array([BOX] * len(table)), abs=0.1)


@pytest.mark.parametrize(
    "label", ["No_ID", "Unidentified_annotations", "new_individual", "UNID", "Unassigned", "sin ID"]
)
def test_a_folder_of_unknown_animals_is_no_animal(tmp_path, read, label):
    for row in ROWS:
        photo(tmp_path / "in" / (row.identity if row.Index % 4 else label) / row.file, row.Index)
    assert_shots(read(tmp_path / "in"), rows=SHOTS.index % 4 > 0)


def test_names_that_only_resemble_a_placeholder_are_animals():
    assert not any(map(is_unidentified, ["Una", "Noah", "Newt", "unknown_3", "Nadia", "Union", "0"]))


def test_the_user_may_name_more_labels_that_mean_unknown(flat, read):
    table = SHOTS.assign(identity=SHOTS["identity"].mask(SHOTS.index == 3, "ask Ana"))
    assert_shots(read(saved(table, flat / "t.csv"), "--unidentified", "Ask Ana"), rows=SHOTS.index != 3)


def test_stations_are_not_taken_for_animals(tmp_path, read):
    for row in ROWS:
        photo(tmp_path / "in" / row.site / row.identity / row.file, row.Index)
    assert_shots(read(tmp_path / "in", stops='--layout "{site}/{identity}"'), "site")


@pytest.mark.parametrize(
    "values", [["CT01", "CT02", "CT03"], ["jaguar", "ocelot", "Puma concolor"], ["male", "female", "cub"]]
)
def test_a_guessed_column_must_be_able_to_hold_individuals(flat, read, values):
    table = SHOTS.rename(columns={"identity": "who", "site": "where"}).assign(name=values * 4)
    assert_shots(read(saved(table, flat / "t.csv"), "--columns", "identity=who,site=where"), "site")
    assert {*read(flat / "t.csv", stops="--columns identity=name")["identity"]} == {*values}


def test_keywords_give_the_animal_and_names_give_the_station_and_time(tmp_path, read):
    for row in ROWS:
        name = f"{row.site}__{row.date.replace(' ', '__').replace(':', '-')}(1).jpg"
        tag = f"<lr:hierarchicalSubject><rdf:Bag><rdf:li>Individual|{row.identity}</rdf:li></rdf:Bag>"
        photo(tmp_path / "in" / row.site / name, row.Index, xmp=tag.encode())
    assert_shots(read(tmp_path / "in"), "site", "date")


def test_folders_called_l_and_r_reconyx_s_clock_and_heic(tmp_path, read):
    for row in ROWS:
        when = pd.Timestamp(row.date)
        note = struct.pack("<H20x6H", 0xF101, when.second, when.minute, when.hour, when.month, when.day, when.year)
        file = tmp_path / "in" / row.identity / "LR"[row.Index % 2] / row.file
        photo(file.with_suffix(".HEIC") if row.Index == 5 else file, row.Index, inner={0x927C: note})
    assert_shots(table := read(tmp_path / "in"), "date")
    assert table["side"].tolist() == ["left", "right"] * 6


@pytest.mark.parametrize(
    ("folder", "titles"),
    [
        ("", "File RelativePath Individual Station DateTime"),
        ("E:\\2024\\in\\", "FileName Directory Individual Station DateTimeOriginal"),
    ],
    ids=["Timelapse", "camtrapR"],
)
def test_a_folder_in_its_own_column_tells_namesakes_apart(tmp_path, read, folder, titles):
    names = [f"IMG_{number // 2}.JPG" for number in SHOTS.index]
    for row, name in zip(ROWS, names, strict=True):
        photo(tmp_path / "in" / row.site / name, row.Index)
        photo(tmp_path / "in" / name, 20)
    columns = names, folder + SHOTS["site"], SHOTS["identity"], SHOTS["site"], SHOTS["date"]
    assert_shots(
        read(saved(pd.DataFrame(dict(zip(titles.split(), columns, strict=True))), tmp_path / "in/t.csv")),
        "site",
        "date",
    )


def test_wildbook_s_sheet_gives_each_row_s_photos_one_encounter(flat, read):
    first, second = SHOTS[::2].reset_index(), SHOTS[1::2].reset_index()
    sheet = {"Encounter.mediaAsset0": first["file"], "Encounter.mediaAsset1": second["file"]}
    sheet |= {"MarkedIndividual.individualID": first["identity"], "Encounter.locationID": "Salt"}
    sheet |= {"Encounter.year": 2024, "Encounter.month": 5, "Encounter.day": first.index + 1}
    assert_shots(table := read(saved(pd.DataFrame(sheet), flat / "import.xlsx")))
    assert pd.factorize(table["encounter"])[0].tolist() == [number // 2 for number in range(12)]
    assert table["date"].tolist() == [f"2024-05-0{number // 2 + 1}" for number in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize("level", ["media", "event"])
def test_camtrap_dp_by_photo_or_by_event(flat, read, level):
    stamps, deployments = SHOTS["date"].str.replace(" ", "T") + "-04:00", "d " + SHOTS["site"]
    media = {
        "mediaID": "m" + SHOTS["file"],
        "deploymentID": deployments,
        "timestamp": stamps,
        "filePath": SHOTS["file"],
    }
    seen = {"observationID": SHOTS.index, "deploymentID": deployments, "eventStart": stamps, "eventEnd": stamps}
    seen |= {"observationLevel": level, "observationType": "animal", "individualID": SHOTS["identity"]}
    if level == "media":
        shares = np.divide(BOX, (96, 64) * 2)
        seen |= dict(
            zip(("mediaID", "bboxX", "bboxY", "bboxWidth", "bboxHeight"), (media["mediaID"], *shares), strict=True)
        )
    else:
        seen["count"] = [1] * 11 + [2]  # no box says which of these two is the known animal
    places = {"deploymentID": ["d Salt", "d Creek"], "locationID": ["Salt", "Creek"]}
    tables = {"deployments": places, "media": media, "observations": seen}
    listed = [
        {"name": name, "path": saved(pd.DataFrame(one), flat / f"{name}.csv").name} for name, one in tables.items()
    ]
    (flat / "datapackage.json").write_text(json.dumps({"resources": listed}))
    assert_shots(table := read(flat), "site", "date", rows=SHOTS.index[: 12 if level == "media" else 11])
    if level == "media":
        assert_boxes(table)

    # A person names each animal, and a detector boxes it in a row of its own. In the last photo it finds two.
    people = pd.DataFrame(seen).assign(mediaID=media["mediaID"], count=1).filter(regex="^(?!bbox)")
    boxes = dict(zip(("bboxX", "bboxY", "bboxWidth", "bboxHeight"), np.divide(BOX, (96, 64) * 2), strict=True))
    machine = people.assign(individualID="", observationLevel="media", **boxes)
    saved(pd.concat([people, machine, machine.tail(1).assign(bboxX=0)]), flat / "observations.csv")
    assert_shots(table := read(flat), "site", "date", rows=SHOTS.index[:11])
    assert_boxes(table)


@pytest.mark.parametrize(
    ("columns", "stops"),
    [
        (dict(zip(("bbox_x", "bbox_y", "bbox_width", "bbox_height"), BOX, strict=True)), ""),
        ({"xmin": 40, "ymin": 8, "xmax": 84, "ymax": 32}, ""),
        ({"bbox": "40 8 84 32"}, "--columns corners=bbox"),
        ({"bbox": "[50, -2, 24, 44]", "theta": math.pi / 2}, ""),
    ],
)
def test_boxes_in_columns_as_corners_or_turned(flat, read, columns, stops):
    assert_boxes(read(saved(SHOTS.assign(**columns), flat / "t.csv"), stops=stops))


def test_a_box_that_is_mostly_off_the_photo_is_a_fault_and_a_slight_overshoot_is_counted(flat, jaguar):
    file = saved(SHOTS.assign(bbox=["80 8 60 24"] + ["40 8 64 24"] * 2 + ["40 8 44 24"] * 9), flat / "t.csv")
    assert "row 2: bbox lies outside the photo" in jaguar("check", file)[1]
    assert "which they reach past: 2 boxes" in jaguar("check", file, "--skip-bad")[1]


@pytest.mark.slow
@pytest.mark.parametrize("orientation", TURNS)
def test_boxes_and_masks_on_the_stored_pixels_are_noticed_and_turned(tmp_path, jaguar, orientation):
    undo = TURNS[{6: 8, 8: 6}.get(orientation, orientation)]
    for row in ROWS:
        photo(tmp_path / row.file, row.Index, tags={0x0112: orientation}, turn=undo)
    (stored := Image.fromarray(MASK).transpose(undo)).save(tmp_path / "mask.png")
    left, top, right, bottom = stored.getbbox()
    box = f"{left} {top} {right - left} {bottom - top}"
    for column in ({"mask": "mask.png"}, {"bbox": box}):
        status, printed = jaguar("check", saved(SHOTS.assign(**column), tmp_path / "t.csv"))
        assert (status, "--drawn-on stored" in printed) == (2, True)
    (source, *_) = photos_of(saved(SHOTS.assign(mask="mask.png"), tmp_path / "t.csv"), drawn_on="stored").sources
    np.testing.assert_array_equal(read_mask(source.mask), MASK)
    jaguar(
        "check", saved(SHOTS.assign(bbox=box), tmp_path / "t.csv"), "--drawn-on", "stored", "--out", tmp_path / "o.csv"
    )
    assert_boxes(pd.read_csv(tmp_path / "o.csv"))
    upright = saved(SHOTS.assign(bbox=str([*BOX])), tmp_path / "t.csv")
    assert jaguar("check", upright)[0] == 0


def test_yolo_s_and_labelme_s_polygons_are_masks_and_two_animals_are_a_fault(flat, jaguar):
    points = [[40, 8], [62, 8], [84, 8], [84, 32], [40, 32]]
    (flat / "yolo.txt").write_text(line := "3 " + " ".join(map(str, np.divide(points, (96, 64)).ravel())) + "\n")
    (flat / "labelme.json").write_text(json.dumps({"shapes": [{"label": "cat", "points": points}]}))
    for source in photos_of(saved(SHOTS.assign(mask=["yolo.txt", "labelme.json"] * 6), flat / "t.csv")).sources:
        np.testing.assert_array_equal(read_mask(source.mask), MASK)
    (flat / "yolo.txt").write_text(line * 2)
    Image.fromarray((MASK + 2 * MASK[::-1]).astype(np.uint8)).save(flat / "two.png")
    printed = jaguar("check", saved(SHOTS.assign(mask=["yolo.txt", "two.png"] * 6), flat / "t.csv"))[1]
    assert len(re.findall("outlines 2 objects|as for 2 animals", printed)) == 12


def coco(folder, annotations, categories, **image):
    images = [{"id": r.Index, "file_name": r.file, **{k: v[r.Index] for k, v in image.items()}} for r in ROWS]
    kinds = [{"id": number, "name": name} for number, name in enumerate(categories)]
    (folder / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations, "categories": kinds}))
    return folder / "coco.json"


def test_species_are_not_individuals_and_an_attribute_may_name_them(flat, read, jaguar):
    plain = [{"image_id": row.Index, "category_id": row.Index % 2, "bbox": BOX} for row in ROWS]
    status, printed = jaguar("check", coco(flat, plain, ["jaguar", "ocelot"]))
    assert (status, "look like species" in printed) == (2, True)
    named = [one | {"attributes": {"ID": row.identity}} for one, row in zip(plain, ROWS, strict=True)]
    assert_shots(read(coco(flat, named, ["jaguar", "ocelot"])))


def test_a_limb_is_no_animal_its_location_no_site_and_a_converter_s_clock_no_date(flat, read):
    annotations = []
    for row in ROWS:
        photo(flat / row.file, row.Index, inner={0x9003: row.date.replace("-", ":")})
        annotations += [{"image_id": row.Index, "category_id": 0, "bbox": BOX}]
        annotations += [{"image_id": row.Index, "category_id": 1, "bbox": (42, 10, 9, 9), "location": "head"}]
    stamps = [f"2026-01-05 09:00:{second:02}" for second in range(12)]
    table = read(coco(flat, annotations, ["cat", "part"], identity=SHOTS["identity"], date_captured=stamps))
    assert_shots(table, "date")
    assert_boxes(table)
    assert "site" not in table


def test_hotspotter_s_database_gets_instructions(flat, jaguar):
    (flat / "_hsdb").mkdir()
    assert "Make a manifest from _hsdb/chip_table.csv" in jaguar("check", flat)[1]


def test_a_small_box_that_is_mostly_off_a_large_photo_is_a_fault(tmp_path):
    Image.new("L", (4000, 100)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text("path,identity,bbox\na.png,Bo,3990 10 80 80\n")
    (fault,) = fit_annotations(read_manifest(tmp_path / "t.csv"), None).faults
    assert (fault.kind, fault.rows) == ("box_outside", (2,))


BURSTS = [f"2024-05-{13 + number // 2} 21:00:{number:02}" for number in range(12)]


def assert_bursts(table):
    assert pd.factorize(table["encounter"])[0].tolist() == [number // 2 for number in range(12)]


def test_wildbook_s_rows_of_one_photo_are_joined_by_their_times(flat, read):
    sheet = {"Encounter.mediaAsset0": SHOTS["file"], "Name0.value": SHOTS["identity"], "Annotation0.bbox": str([*BOX])}
    sheet |= {"Occurrence.occurrenceID": SHOTS.index, "Encounter.mediaAsset0.keywords": ["scar_left", "right"] * 6}
    sheet |= {"Encounter.year": 2024, "Encounter.month": 5, "Encounter.day": SHOTS.index // 2 + 1, "Encounter.hour": 9}
    assert_shots(table := read(saved(pd.DataFrame(sheet), flat / "export.csv")))
    assert_bursts(table)
    assert_boxes(table)
    assert table["side"].tolist() == ["left", "right"] * 6


def test_wildbook_s_coco_gives_sites_and_links_encounters(flat, read):
    own = [{"encounter_id": f"e{row.Index}", "location_id": f"L{row.Index // 2 % 2}"} for row in ROWS]
    annotations = [{"image_id": row.Index, "name": row.identity} | own[row.Index] for row in ROWS]
    assert_bursts(table := read(coco(flat, annotations, [], date_captured=BURSTS)))
    assert table["site"].tolist() == [one["location_id"] for one in own]
    assert set(read_manifest(flat / "coco.json").table["encounter_source"]) == {"linked"}


@pytest.mark.parametrize("version", [0, 1])
def test_trapper_s_packed_tables_and_folders_with_sequences_or_points(tmp_path, read, version):
    names, deployments = [f"IMG_{number % 2}.jpg" for number in range(12)], [f"d{number // 2}" for number in range(12)]
    for number in range(12):
        photo(tmp_path / "in/media" / deployments[number] / names[number], number)
    media = {"mediaID": SHOTS.index, "deploymentID": deployments, "timestamp": BURSTS, "fileName": names}
    media |= {"filePath": "https://example.org/file", "fileMediatype": "image/jpeg"}
    seen = {"observationID": SHOTS.index, "deploymentID": deployments, "individualID": ["A"] * 8 + ["B"] * 4}
    seen["scientificName"] = ["Lynx lynx"] * 4 + ["Felis silvestris"] * 8
    if version:
        seen |= {"mediaID": SHOTS.index, "eventID": SHOTS.index, "bboxX": 0.5, "bboxY": 0.5}
    else:
        media["sequenceID"] = seen["sequenceID"] = deployments
        seen["timestamp"] = BURSTS[0]
    tables = {"deployments": {"deploymentID": deployments}, "media": media, "observations": seen}
    listed = [{"name": name, "path": f"{name}.csv.gz"} for name in tables]
    for name, one in tables.items():
        saved(pd.DataFrame(one), tmp_path / f"in/{name}.csv.gz")
    (tmp_path / "in/datapackage.json").write_text(json.dumps({"resources": listed}))
    assert_bursts(table := read(tmp_path / "in"))
    assert table["identity"][::4].tolist() == ["Lynx lynx A", "Felis silvestris A", "B"]
    assert (table["date"].tolist(), "bbox" in table) == (BURSTS, False)


def test_label_studio_s_boxes_on_turned_photos(flat, read):
    for row in ROWS:
        photo(flat / row.file, row.Index, tags={0x0112: 6}, turn=TURNS[8])
    box = np.multiply(BOX, (64 / 96, 96 / 64) * 2).tolist()
    annotations = [{"image_id": row.Index, "name": row.identity, "bbox": box} for row in ROWS]
    file = coco(flat, annotations, [], width=[64] * 12, height=[96] * 12)
    assert_boxes(read(file, stops="--drawn-on stretched"))


@pytest.mark.parametrize(("stops", "boxed"), [("--columns bbox=none", False), ("--drawn-on upright", True)])
def test_boxes_that_mostly_overrun_are_asked_about(flat, jaguar, stops, boxed):
    file = saved(SHOTS.assign(bbox="50 30 56 28"), flat / "t.csv")
    assert [fault.kind for fault in fit_annotations(read_manifest(file), None).faults] == ["boxes_of_other_photos"]
    assert jaguar("check", file, *stops.split(), "--out", flat / "read.csv")[0] == 0
    assert ("bbox" in pd.read_csv(flat / "read.csv")) == boxed


@pytest.mark.parametrize(
    "pixels",
    [
        [40, 8, 84, 8, 84, 32, 40, 32],
        [62, 20, 44, 24, 44, 10, 80, 30, 0, 0],
        [62, 20, 44, 24, 44, 10, 46, 12, 45, 14],
        [62, 20, 44, 24, 44, 10, "2", 0, 0, "0", 80, 30, "1"],
    ],
    ids=["corners", "pose", "head", "visibilities"],
)
def test_yolo_s_corners_and_poses_are_boxes(tmp_path, pixels):
    sides = cycle((96, 64))
    shares = [value if isinstance(value, str) else str(value / next(sides)) for value in pixels]
    (tmp_path / "a.txt").write_text(" ".join(["0", *shares]))
    assert read_shapes(tmp_path / "a.txt", "Bo", (96, 64)) == ("", str([*BOX]))


@pytest.mark.parametrize("middle", [(0.3, 0.6), (0.45, 0.45), (0.5, 0.5), (0.7, 0.7)])
def test_a_polygon_is_no_pose_wherever_it_starts(tmp_path, middle):
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    for start in range(20):
        points = np.roll(middle + np.c_[0.15 * np.cos(angles), 0.1 * np.sin(angles)], start, axis=0)
        (tmp_path / "a.txt").write_text(" ".join(map(str, [0, *points.ravel()])))
        assert len(json.loads(read_shapes(tmp_path / "a.txt", "Bo", (96, 64))[0])) == 40


def test_labelme_s_mask_is_put_in_its_place(tmp_path):
    Image.fromarray(MASK[6:32, 40:84].astype(np.uint8)).save(tmp_path / "part.png")
    shape = {"label": "cat", "shape_type": "mask", "points": [[40, 6], [83, 31]]}
    shape["mask"] = base64.b64encode((tmp_path / "part.png").read_bytes()).decode()
    (tmp_path / "a.json").write_text(json.dumps({"shapes": [shape]}))
    assert read_shapes(tmp_path / "a.json", "Bo", (96, 64)) == (run_lengths(MASK), "")
