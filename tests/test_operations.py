"""Failures of the machine and of third-party resources are reported where they happen, with their cause."""

import errno
import os
import subprocess
import sys
from types import SimpleNamespace

import nltk
import psutil
import pytest
import timm
import torch

from refgame_lib import InputError
from refgame_lib.analysis.tagger import PACKAGE, load_tagger
from refgame_lib.data import backbone
from refgame_lib.runtime import device, locks
from refgame_lib.runtime.workers import Workers
from refgame_lib.settings import create_settings


def test_one_job_trains_in_this_process(create_run, monkeypatch):
    process_ids = []

    def record_process(job):
        process_ids.append(os.getpid())
        if len(process_ids) == 2:
            raise KeyboardInterrupt
        return b"unused"

    monkeypatch.setattr("refgame_lib.training.trainer.pretrain", record_process)
    with pytest.raises(KeyboardInterrupt):
        create_run(hidden=3).models("speaker", "layman")
    assert process_ids == [os.getpid()] * 2


def test_a_dead_worker_is_an_input_error():
    with pytest.raises(InputError, match="worker process failed.*run again to resume"):
        Workers(2).map([lambda: os._exit(1)] * 2)


def test_a_model_too_large_for_memory_is_refused_before_any_feature(create_run, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=4e9))
    run = create_run(hidden=4096, embedding=4096)
    with pytest.raises(InputError, match=r"at least \d\.\d GB.*has 4.0 GB; lower `hidden`"):
        run.model("speaker")
    assert not run.folder.exists()


def test_diverged_training_is_reported_and_not_saved(create_run):
    run = create_run(learning_rate=1, weight_decay=1e6)
    with pytest.raises(InputError, match="pretraining of 'layman' diverged in epoch 1.*learning_rate"):
        run.model("layman")
    assert not (run.folder / "models").exists()


def test_a_stale_lock_on_a_disk_without_flock_expires(tmp_path, monkeypatch):
    code = "import filelock, os, sys; lease = filelock.SoftFileLease(sys.argv[1], lease_duration=0.5)"
    code += "; lease.acquire(); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "x.lease"], check=True)
    assert (tmp_path / "x.lease").exists()

    def fail_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", fail_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    with locks.hold_lock(tmp_path / "x.lock", "busy"), pytest.raises(InputError, match="busy"):  # noqa: SIM117
        with locks.hold_lock(tmp_path / "x.lock", "busy"):
            pass
    assert not (tmp_path / "x.lease").exists()


def test_a_gpu_without_kernels_is_not_chosen(monkeypatch, caplog):
    def fail_on_gpu(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_on_gpu)
    assert device.resolve_device.__wrapped__("auto") == "cpu" and "no kernel image" in caplog.text
    with pytest.raises(InputError, match="device = 'cuda'.*no kernel image"):
        device.resolve_device.__wrapped__("cuda")


def test_a_misspelt_or_missing_backbone_is_reported_with_the_fix(create_run, tmp_path):
    with pytest.raises(InputError, match="did you mean 'resnet18"):
        create_run(backbone="resnt18.a1_in1k").input_stage.validate()
    with pytest.raises(InputError, match="cannot load the backbone.*\n.*HF_HOME"):
        create_run(backbone=f"local-dir:{tmp_path}/none").input_stage.validate()


def test_a_backbone_is_tried_at_the_image_size(monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create_model(name, **options))
    assert backbone.validate_backbone("test_vit", 64, "patches") == 2 * 64  # its native size is 160
    with pytest.raises(InputError, match="'inception_v3' fails at image_size = 64.*try 299"):
        backbone.validate_backbone("inception_v3", 64, "default")


def test_the_tagger_error_gives_nltks_reason(tmp_path, monkeypatch):
    def refuse_proxy(*_, print_error_to, **__):
        print("[nltk_data] Error loading: refusing a\n[nltk_data]   proxied fetch", file=print_error_to)

    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setattr(nltk, "download", refuse_proxy)
    with pytest.raises(InputError, match="refusing a proxied fetch\n.*NLTK_DATA"):
        load_tagger(create_settings(profile="paper"))
    (tmp_path / "nltk_data/taggers" / PACKAGE).mkdir(parents=True)
    (tmp_path / "nltk_data").chmod(0o775)
    with pytest.raises(InputError, match="writable by.*chmod|If .* is damaged"):  # NLTK 3.9 has no such rule
        load_tagger(create_settings(data=tmp_path / "data"))
