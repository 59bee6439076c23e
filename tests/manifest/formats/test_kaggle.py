import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kaggle_folder import write_kaggle
from PIL import Image

from helpers import ROOT, photos_of
from jaguar_utils import audit, lab
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.study.loading import study_from_data

pytestmark = pytest.mark.usefixtures("shared_store")
REAL = ROOT.parent / "shared/data/kaggle"


@pytest.fixture
def folder(tmp_path, manifest):
    write_kaggle(tmp_path / "kaggle", manifest)
    return tmp_path / "kaggle"


@pytest.mark.slow
@pytest.mark.parametrize("place", ["{0}/{0}", "{0}", "."])
def test_doubled_and_flattened_folders_give_the_photos_with_their_backgrounds(tmp_path, manifest, place):
    write_kaggle(tmp_path / "kaggle", manifest, place)
    photos, original = photos_of(tmp_path / "kaggle"), photos_of(manifest)
    assert (len(photos), len(photos.manifest.unlabelled.table), photos.has_backgrounds) == (24, 8, True)
    assert photos.identities.tolist() == [f"cat{n}" for n in range(4) for _ in range(6)]
    np.testing.assert_array_equal(photos.frame(0).rgb, original.frame(0).rgb)
    np.testing.assert_array_equal(photos.frame(0).mask, original.frame(0).mask)
    assert lab.open_masks(photos.study).table["split"].value_counts().to_dict() == {"train": 24, "test": 8}


def test_the_label_list_reads_the_same_from_a_spreadsheet_and_by_its_own_name(folder):
    before = photos_of(folder).table.drop(columns="row")
    labels = pd.read_csv(folder / "train.csv").rename(columns=str.title).iloc[::-1, ::-1]
    (folder / "train.csv").write_text("Jaguars\n\n" + labels.to_csv(sep=";", index=False), encoding="utf-8-sig")
    pd.testing.assert_frame_equal(photos_of(folder / "train.csv").table.drop(columns="row"), before)


def test_a_manifest_that_is_called_train_stays_a_manifest(manifest):
    assert len(photos_of(manifest.rename(manifest.with_name("train.csv")))) == 32


def test_a_missing_photo_is_named_by_its_file_and_row(folder, jaguar):
    (folder / "test/test/test_0002.png").unlink()
    assert "test.csv, row 2: path 'test/test/test_0002.png' cannot be read" in jaguar("check", folder)[1]
    (folder / "train/train/train_0001.png").unlink()
    assert "train.csv, row 2: path 'train/train/train_0001.png' cannot be read" in jaguar("check", folder)[1]


def test_a_faulty_test_photo_is_skipped_without_the_other_one_of_its_row(folder):
    (folder / "test/test/test_0002.png").write_text("not a picture")
    photos = lab.open_masks(study_from_data(folder, skip_bad=True))
    assert (len(photos), len(photos.manifest.skipped)) == (31, 1)
    assert str(photos.manifest.skipped[0]).startswith("row 2: test_0002.png cannot be decoded")


def test_labels_without_photos_can_be_counted_and_not_measured(folder):
    shutil.rmtree(folder / "train")
    assert lab.open_photos(study_from_data(folder), labels_suffice=True).label.endswith("(labels only)")
    with pytest.raises(UserError, match="none of the photos that it names is there"):
        audit(folder, "thumbnail")


def test_the_second_round_gives_laterality_and_says_why_it_gives_no_ratio(tmp_path, manifest):
    write_kaggle(tmp_path / "round2", manifest, erase=True)
    row = audit(tmp_path / "round2", "thumbnail").iloc[0]
    assert (np.isnan(row["bg_fg"]), np.isnan(row["mirror_similarity"])) == (True, False)
    assert "second round" in row["notes"]


def test_a_submission_ranks_every_pair_as_the_model_does(folder, jaguar, tmp_path):
    pairs = pd.read_csv(folder / "test.csv").sample(frac=1, random_state=0)
    pairs.to_csv(folder / "test.csv", index=False)
    assert jaguar("submit", folder, "--model", "thumbnail", "--out", tmp_path / "submission.csv")[0] == 0
    written = pd.read_csv(tmp_path / "submission.csv")

    def vector(name):
        pixels = np.asarray(Image.open(folder / "test/test" / name))
        cut_out = Image.fromarray(pixels[..., :3] * (pixels[..., 3:] > 0))
        return np.ravel(cut_out.resize((16, 16), Image.Resampling.BICUBIC))

    expected = np.array([np.corrcoef(vector(a), vector(b))[0, 1] for _, a, b in pairs.itertuples(index=False)])
    assert list(written) == ["row_id", "similarity"]
    assert written["row_id"].tolist() == pairs["row_id"].tolist()
    assert written["similarity"].tolist() == pytest.approx((expected - expected.min()) / np.ptp(expected), abs=1e-5)


def test_a_matcher_s_submission_is_valid_too(folder, jaguar, tmp_path):
    assert jaguar("submit", folder, "--model", "sift", "--variant", "full", "--out", tmp_path / "s.csv")[0] == 0
    assert pd.read_csv(tmp_path / "s.csv")["similarity"].agg(["count", "min", "max"]).tolist() == [56, 0, 1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("photos --model thumbnail", "needs the competition's test.csv"),
        ("kaggle --model thumbnail,sift", "one model"),
        ("kaggle --model thumbnail --variant silhouette", "every pair the same score"),
        ("kaggle --model thumbnail --variant cutout", "There is no variant"),
        ("kaggle --model thumbnail --out kaggle/train.csv", "would be lost"),
    ],
)
def test_a_submission_that_cannot_be_made_says_why(folder, jaguar, monkeypatch, words, message):
    monkeypatch.chdir(folder.parent)
    status, printed = jaguar("submit", *words.split())
    assert (status, message in printed) == (2, True), printed


@pytest.mark.slow
@pytest.mark.skipif(not REAL.exists(), reason="the real label list is not in ../shared/data")
def test_the_real_label_list_gives_the_paper_s_counts(jaguar, tmp_path):
    (tmp_path / "labels.yml").write_text(f"extends: paper\ndata: {REAL}")
    assert jaguar("run", "data", "--study", tmp_path / "labels.yml", "--out", tmp_path)[0] == 0
    summary, tiers, published = (
        pd.read_csv(tmp_path / f"data.{name}.csv", index_col=0) for name in ("summary", "tiers", "published")
    )
    assert summary.loc[["photos", "identities"], "value"].tolist() == [1895, 31]
    assert tiers.loc["tail"].round(1).tolist() == [10, 176, 9.3]
    assert published["verdict"].str.startswith("match").all()


@pytest.fixture
def kaggle(tmp_path, folder, monkeypatch):
    """A stand-in for Kaggle on this machine, which kagglehub's own client talks to."""
    archive = Path(shutil.make_archive(tmp_path / "archive", "zip", folder)).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            body = archive if server.status == 200 else b""
            self.send_response(server.status)
            self.send_header("Content-Type", "application/zip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.asked = 200, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "kagglehub"))
    monkeypatch.setenv("KAGGLE_API_TOKEN", "a token")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_the_files_are_fetched_once_and_then_need_no_account(kaggle, monkeypatch):
    assert len(photos_of("kaggle:jaguar-re-id")) == 24
    monkeypatch.setattr("kagglehub.config.get_kaggle_credentials", lambda: None)
    assert len(photos_of("kaggle:jaguar-re-id")) == 24
    assert ["jaguar-re-id" in request for request in kaggle.asked] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "fix"),
    [(401, "refuses the credentials.*KAGGLE_API_TOKEN"), (403, "Accept.*jaguar-re-id/rules"), (404, "name")],
)
def test_a_refusal_says_what_to_do(kaggle, status, fix):
    kaggle.status = status
    with pytest.raises(UserError, match=fix):
        photos_of("kaggle:jaguar-re-id")


def test_without_credentials_kaggle_is_not_asked(kaggle, monkeypatch):
    monkeypatch.setattr("kagglehub.config.get_kaggle_credentials", lambda: None)
    with pytest.raises(UserError, match=r"no Kaggle credentials.*KAGGLE_API_TOKEN.*/rules"):
        photos_of("kaggle:jaguar-re-id")
    assert kaggle.asked == []
