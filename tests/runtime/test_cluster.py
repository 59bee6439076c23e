"""Two worker processes on this machine, which start with a store other than the test's."""

import importlib
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from tiny_backbone import save_tiny_backbone
from tiny_flux import save_tiny_flux
from tiny_sam import save_tiny_sam

from helpers import edit, photos_of, write_photos
from jaguar_utils import audit, lab
from jaguar_utils.photos import source as photo_source
from jaguar_utils.runtime import cluster, devices
from jaguar_utils.runtime.errors import UserError
from jaguar_utils.runtime.parallel import announce

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    own = {"JAGUAR_CACHE": str(tmp_path_factory.mktemp("not the store"))}
    with LocalCluster(n_workers=2, threads_per_worker=2, env=own, **LOOPBACK) as local:
        yield local.scheduler_address


@pytest.fixture
def manifest(tmp_path):
    return write_photos(tmp_path / "photos", animals=2)


@pytest.fixture
def closed_port():
    """An address that the test holds, and at which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def elsewhere(monkeypatch, tmp_path):
    """Makes this process unable to decode a photo or to load a network, until the function that it gives is called."""
    with monkeypatch.context() as patch:
        patch.setattr(photo_source, "read_photo", None)
        patch.setattr(devices, "_lock", None)

        def here_again():
            patch.undo()
            monkeypatch.setenv("JAGUAR_CACHE", str(tmp_path / "another store"))

        yield here_again


@pytest.mark.slow
@pytest.mark.parametrize("every_kind", [False, True])
def test_an_audit_on_a_cluster_gives_the_same_table(scheduler, manifest, tmp_path, elsewhere, every_kind):
    models = {"hand-made": "thumbnail"}
    if every_kind:
        models = {"network": save_tiny_backbone(tmp_path / "tiny"), "pair": "shortlist:thumbnail+sift"}
        models["own"] = lambda frames: frames.mean(axis=(1, 2))
    shared = audit(manifest, models, controls=every_kind, scheduler=scheduler, device="cpu")
    elsewhere()
    alone = audit(manifest, models, controls=every_kind, device="cpu")
    pd.testing.assert_frame_equal(shared, alone, rtol=1e-6)  # on some processors, the last bit of a float32 differs


@pytest.mark.slow
def test_segmenting_and_diffusion_run_on_the_workers(scheduler, manifest, tmp_path, elsewhere):
    edit(manifest, lambda table: table.iloc[[0, 1, 8]].assign(mask=["", "", "mask.png"]))
    folders = {"sam-vit-base": save_tiny_sam(tmp_path / "sam"), "flux-fill": save_tiny_flux(tmp_path / "flux")}

    def fills(**settings):
        photos = photos_of(manifest, checkpoints=folders, inpainter="flux-fill", inpaint_steps=1, **settings)
        pictures = lab.Pictures(photos, lab.variants(photos.study)["inpainted"])
        assert len(set(pictures.digests)) == 3
        return [pictures[index] for index in range(3)]

    shared = fills(scheduler=scheduler, device="cpu")
    elsewhere()
    for theirs, ours in zip(shared, fills(device="cpu"), strict=True):
        np.testing.assert_allclose(theirs.astype(int), ours, atol=1)


@pytest.mark.slow
def test_a_worker_that_dies_while_embedding_changes_nothing(scheduler, manifest, tmp_path):
    photos, died = photos_of(manifest, scheduler=scheduler, models="thumbnail"), tmp_path / "died"
    fatal, client = photos.frame(10).rgb, os.getpid()
    armed = tmp_path / "armed"

    def upside_down(frame):
        if os.getpid() != client and armed.exists() and np.array_equal(frame.rgb, fatal) and not died.exists():
            died.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return frame.rgb[::-1]

    (model,), pictures = lab.load_models(photos.study), lab.Pictures(photos, upside_down)
    assert len(pictures.digests) == len(photos)
    armed.touch()
    found = model.embed(pictures).values
    assert died.exists()
    np.testing.assert_array_equal(found, model.extract([pictures[index] for index in range(len(photos))]))


@pytest.mark.slow
def test_a_worker_runs_the_user_s_module_as_the_client_has_it(scheduler, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for answer in ("old", "edited"):
        (tmp_path / "mine.py").write_text(f"def work(item):\n    return {answer!r}")
        monkeypatch.delitem(sys.modules, "mine", raising=False)
        assert cluster.map_items(importlib.import_module("mine").work, [1, 2], "Testing", scheduler) == [answer] * 2


def test_a_fault_in_a_photo_is_named_as_without_a_cluster(scheduler, manifest, jaguar, tmp_path):
    (manifest.parent / "1-0-0.png").write_text("not a picture")
    words = "audit", manifest, "--models", "thumbnail", "--out", tmp_path / "out"
    for status, said in (jaguar(*words, "--scheduler", scheduler), jaguar(*words)):
        assert (status, "row 10: 1-0-0.png cannot be decoded" in said) == (2, True)


def test_a_worker_with_another_version_or_no_sight_of_the_store_is_refused(scheduler, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "_software", lambda: {"timm": "0.1"})
        with pytest.raises(UserError, match=r"has timm [\d.]+, and this machine 0\.1"):
            cluster.map_items(abs, [1], "Testing", scheduler)
    monkeypatch.setattr(cluster, "TemporaryDirectory", lambda dir: nullcontext(str(dir / "not shared")))
    with pytest.raises(UserError, match="cannot see the store"):
        cluster.map_items(abs, [1], "Testing", scheduler)


@pytest.mark.slow
def test_a_variant_that_cannot_be_sent_says_so(scheduler, manifest):
    lock = threading.Lock()
    with pytest.raises(UserError, match="cannot be sent to a cluster"):
        _ = lab.Pictures(photos_of(manifest, scheduler=scheduler), lambda frame: lock and frame.rgb).digests


def test_what_the_workers_announce_reaches_the_client_once(scheduler, capsys):
    cluster.map_items(announce, ["Halving the batch."] * 4, "Testing", scheduler)
    assert capsys.readouterr().err.count("Halving the batch.") == 1


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["worker", "scheduler"])
def test_losing_the_last_worker_or_the_scheduler_midway_is_said(lost, monkeypatch):
    said, begun, finish = queue.Queue(), threading.Event(), threading.Event()
    monkeypatch.setattr(cluster, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(cluster, "announce", said.put)
    monkeypatch.setattr(cluster, "_unpacked", lambda _: lambda items: (begun.set(), finish.wait(60), list(items))[-1])
    options = {"processes": False, "protocol": "tcp", **LOOPBACK}
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})  # or the worker takes 30 s to close
    with impatient, ThreadPoolExecutor(1) as pool, LocalCluster(n_workers=1, **options) as local:
        step = pool.submit(cluster.map_items, abs, [1], "Testing", local.scheduler_address)
        assert begun.wait(60)
        if lost == "worker":
            local.sync(local.workers[0].close, executor_wait=False)
            assert said.get(timeout=60).startswith("Waiting for a worker")
            finish.set()
            local.scale(2)
            assert step.result(60) == [1]
        else:
            local.sync(local.scheduler.close)
            finish.set()
            with pytest.raises(UserError, match="was lost"):
                step.result(60)


def test_none_does_without_a_study_s_cluster(manifest, jaguar, tmp_path, closed_port):
    (file := tmp_path / "study.yml").write_text(f"data: {manifest}\nmodels: thumbnail\nscheduler: {closed_port}")
    assert lab.load_study(file, scheduler="None").scheduler is None
    assert jaguar("check", file, "--scheduler", "none")[0] == 0
    with pytest.raises(UserError, match="must be a Dask scheduler's address"):
        lab.load_study(file, scheduler="127.0.0.1:87866")


@pytest.mark.parametrize(
    ("scheme", "settings", "said"),
    [
        ("tls", {}, "needs a certificate and a key"),
        ("tls", {"tls.ca-file": "absent.pem", "tls.client.cert": "absent.pem"}, "cannot be read"),
        ("tcp", {"require-encryption": True}, "must begin with tls://"),
    ],
)
def test_a_fault_in_the_settings_for_tls_is_named(scheme, settings, said, closed_port):
    named = {f"distributed.comm.{name}": value for name, value in settings.items()}
    with dask.config.set(named), pytest.raises(UserError, match=said):
        cluster.map_items(abs, [1], "Testing", f"{scheme}://{closed_port}")


def test_a_scheduler_that_does_not_answer_is_an_error(manifest, monkeypatch, closed_port):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT", 1)
    with pytest.raises(UserError, match="No Dask scheduler answers"):
        audit(manifest, "thumbnail", scheduler=closed_port)


@pytest.mark.parametrize(
    ("address", "nearby"),
    [
        *(("tcp://127.0.0.1:8786", True), ("10.1.2.3:8786", True), ("TLS://Node-7:8786", True), ("[::1]:8786", True)),
        *(("tcp://dask.example.org:8786", False), ("1.2.3.4:8786", False), ("tcp://16909060:8786", False)),
    ],
)
def test_a_study_file_may_name_only_a_scheduler_nearby(tmp_path, address, nearby):
    """Reading a study connects to nothing."""
    (file := tmp_path / "study.yml").write_text(f"extends: demo\nscheduler: '{address}'")
    assert lab.load_study(file, scheduler=address).scheduler == address.lower()
    if nearby:
        assert lab.load_study(file).scheduler == address.lower()
    else:
        with pytest.raises(UserError, match="outside your own network"):
            lab.load_study(file)


@pytest.mark.slow
@pytest.mark.real_dinov2
def test_a_repeated_audit_loads_neither_torch_nor_dask_and_makes_only_its_example_picture(manifest, tmp_path, jaguar):
    network = save_tiny_backbone(tmp_path / "tiny")
    words = ["audit", manifest, "--models", network, "--controls", "--out", tmp_path / "out"]
    assert jaguar(*words)[0] == 0
    code = """import atexit, sys
from jaguar_utils import cli, lab
make = lab.Pictures.__getitem__
lab.Pictures.__getitem__ = lambda pictures, index: make(pictures, index) if len(pictures) == 1 else 1 / 0
atexit.register(lambda: print({"torch", "dask", "distributed"} & {*sys.modules}))
cli.main()"""
    again = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert (again.returncode, again.stdout.splitlines()[-1]) == (0, "set()"), again.stderr
