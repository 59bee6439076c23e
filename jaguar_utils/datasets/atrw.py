"""ATRW: Amur tigers in zoos, cut from video frames. An identity is one flank of one tiger."""

import json

import numpy as np
import pandas as pd

from jaguar_utils.datasets.sources import Files, Part, PublicSet
from jaguar_utils.manifest.keypoints import Keypoints, from_numbers, keypoints_text

LILA = (
    "https://lilawildlife.blob.core.windows.net/lila-wildlife/cvwc2019",
    "https://storage.googleapis.com/public-datasets-lila/cvwc2019",
)
TEST_LABELS = (
    "https://raw.githubusercontent.com/cvwc2019/ATRWEvalScript/8996b831ec69451d5b502591b1d2a350e9471cb0/"
    "annotations/gt_test_plain.json"
)
# The keypoints, in ATRW's order.
FRONT = ("left ear", "right ear", "nose", "right shoulder", "right front paw", "left shoulder", "left front paw")
REAR = ("right hip", "right knee", "right hind paw", "left hip", "left knee", "left hind paw", "root of the tail")
KEYPOINTS = (*FRONT, *REAR, "centre")


def _training_side(files: Files) -> pd.DataFrame:
    table = pd.read_csv(files["reid_list_train.csv"], names=["identity", "path"], dtype="str")
    return table.assign(split="train", encounter="", site="")


def _test_side(files: Files) -> pd.DataFrame:
    rows = []
    for photo in json.loads(files["gt_test_plain.json"].read_bytes()):
        camera, clip, _ = photo["frame"]  # each camera numbers its own clips
        rows.append((photo["entityid"], f"{photo['imgid']:06}.jpg", "test", f"{camera}-{clip}", camera))
    return pd.DataFrame(rows, columns=["identity", "path", "split", "encounter", "site"], dtype="str")


def _facing(points: Keypoints) -> int:
    """1 if the tiger's front is to the right of its rear, -1 if to the left, and 0 if either is not marked."""
    front = [x for name, (x, _) in points.items() if name in FRONT]
    rear = [x for name, (x, _) in points.items() if name in REAR]
    return int(np.sign(np.mean(front) - np.mean(rear))) if front and rear else 0


def labels(files: Files) -> pd.DataFrame:
    """An identity has one flank, so its photos vote on it. A fifth of them have no keypoints, and a few wrong ones."""
    table = pd.concat([_training_side(files), _test_side(files)], ignore_index=True)
    marked = json.loads(files["reid_keypoints_train.json"].read_bytes())
    marked |= json.loads(files["reid_keypoints_test.json"].read_bytes())
    keypoints = table["path"].map(lambda name: from_numbers(marked[name], KEYPOINTS))
    votes = keypoints.map(_facing).groupby(table["identity"]).transform("sum")
    sides = np.sign(votes).map({1: "right", -1: "left", 0: ""})
    return table.assign(side=sides, keypoints=keypoints.map(keypoints_text))


def _at_lila(path: str) -> tuple[str, ...]:
    return tuple(f"{address}/{path}" for address in LILA)


ATRW = PublicSet(
    title="ATRW's Amur tigers",
    credit="Li, Li, Tang, Qian and Lin, 2020, from videos by MakerCollider and WWF",
    licence="CC BY-NC-SA 4.0, which allows no commercial use",
    parts=(
        Part(
            description="training labels",
            addresses=_at_lila("train/atrw_anno_reid_train.tar.gz"),
            size=98_982,
            pattern=r"reid_list_train\.csv|reid_keypoints_train\.json",
            count=2,
            digest="836ce7636d346a25df014ef14508fa88",
        ),
        Part(
            description="test keypoints",
            addresses=_at_lila("test/atrw_anno_reid_test.tar.gz"),
            size=89_138,
            pattern=r"reid_keypoints_test\.json",
            count=1,
            digest="4649e715873b7cdb7e18167320049864",
        ),
        Part(
            description="test labels",
            addresses=(TEST_LABELS,),
            size=130_538,
            pattern=r"gt_test_plain\.json",
            count=1,
            digest="eae97e1dedb2385d08cbf196e5f9e470",
        ),
        Part(
            description="training photos",
            addresses=_at_lila("train/atrw_reid_train.tar.gz"),
            size=138_885_317,
            pattern=r"\d{6}\.jpg",
            count=1887,
            digest="b2add96664deaaab1d34558fb9418a2f",
            listed=lambda files: set(_training_side(files)["path"]),
        ),
        Part(
            description="test photos",
            addresses=_at_lila("test/atrw_reid_test.tar.gz"),
            size=96_857_922,
            pattern=r"\d{6}\.jpg",
            count=1764,
            digest="094689381aeee89651fb595bcb83b4f4",
            listed=lambda files: set(_test_side(files)["path"]),
        ),
    ),
    labels=labels,
    notes=(
        "These tigers live in zoos. An identity is one flank of one tiger, so a test tiger's other flank may be among "
        "the training identities.",
        "On the test side, an encounter is one video clip and a site is one camera. The training side has neither. "
        "The flanks are worked out from ATRW's keypoints.",
        "Some frames have a second tiger in the background.",
    ),
)
