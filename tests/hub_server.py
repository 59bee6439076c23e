"""A Hugging Face hub on this machine, so that tests go through the real client and its cache."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40


class Hub(ThreadingHTTPServer):
    """Each folder `root/OWNER/NAME` is a repository."""

    request_queue_size = 128

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.cache = root / "repositories", root / "cache"
        self.requests, self.gated, self.silent, self.closing = [], set(), False, threading.Event()
        self.busy = lambda verb, path: None  # the status with which to refuse a request, if any

    def folder(self, repository):
        (self.root / repository).mkdir(parents=True, exist_ok=True)
        return self.root / repository

    @property
    def downloads(self):
        return sorted(path.split("/", 5)[5] for verb, path in self.requests if verb == "GET" and "/resolve/" in path)


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        """The status, the headers and the body."""
        parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
        name, folder = "/".join(parts[:2]), self.server.root.joinpath(*parts[:2])
        if status := self.server.busy(self.command, self.path):
            return status, {}, b""
        if not folder.is_dir():
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        commit = next((part for part in parts if re.fullmatch("[0-9a-f]{40}", part)), COMMIT)
        files = {file.name: file.stat().st_size for file in folder.iterdir()}
        if parts[2:3] == ["tree"]:
            listing = [{"type": "file", "path": file, "size": size, "oid": COMMIT} for file, size in files.items()]
            return 200, {}, json.dumps(listing).encode()
        if parts[2:3] != ["resolve"]:
            facts = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return 200, {}, json.dumps(facts).encode()
        if name in self.server.gated:
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if parts[4] not in files:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        file, size = folder / parts[4], files[parts[4]]
        # A checksum of gigabytes would outlast the client's patience, so a large file gets a tag of another form.
        tag = hashlib.sha256(file.read_bytes()).hexdigest() if size < 1e7 else f"{size}-{file.stat().st_mtime_ns}"
        headers = {"X-Repo-Commit": commit, "ETag": f'"{tag}"', "Content-Length": size}
        return 200, headers, file.read_bytes() if self.command == "GET" else b""

    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        if self.server.silent:
            self.server.closing.wait()
            return
        status, headers, body = self.answer()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(root, monkeypatch):
    """The hub's client talks to this server alone, with an empty cache and no token."""
    from huggingface_hub import constants, hf_api

    with Hub(root) as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub.cache))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
