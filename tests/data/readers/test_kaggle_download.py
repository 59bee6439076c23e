"""kagglehub's own client, against a stand-in for Kaggle on this machine."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from kaggle_folder import write_kaggle

from helpers import photos_of
from jaguar_utils.runtime.errors import UserError


@pytest.fixture
def kaggle(tmp_path, manifest, monkeypatch):
    write_kaggle(tmp_path / "files", manifest)
    archive = Path(shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "files")).read_bytes()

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


@pytest.mark.parametrize(
    ("status", "mend"),
    [(401, "refuses the credentials.*KAGGLE_API_TOKEN"), (403, "Accept.*jaguar-re-id/rules"), (404, "name")],
)
def test_a_refusal_says_what_to_do(kaggle, status, mend):
    kaggle.status = status
    with pytest.raises(UserError, match=mend):
        photos_of("kaggle:jaguar-re-id")


def test_without_credentials_kaggle_is_not_asked(kaggle, monkeypatch):
    monkeypatch.setattr("kagglehub.config.get_kaggle_credentials", lambda: None)
    with pytest.raises(UserError, match=r"no Kaggle credentials.*KAGGLE_API_TOKEN.*/rules"):
        photos_of("kaggle:jaguar-re-id")
    assert kaggle.asked == []
