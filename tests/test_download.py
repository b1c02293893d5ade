"""Downloads, against a loopback server with small archives in COCO's layout."""

import functools
import hashlib
import http.server
import shutil
import threading
import time

import pytest
from huggingface_hub import constants

from refgame_lib.data import coco_small, download, recorded_games
from refgame_lib.data.demo import write_world
from refgame_lib.run import Run
from refgame_lib.runtime.errors import InputError
from tests.conftest import read_tree, write_recorded_games


@pytest.fixture
def server_state(tmp_path, monkeypatch):
    """The server's folder. Its list `requested_paths` holds the paths requested."""
    served, world, requested_paths = tmp_path / "served", tmp_path / "world", []
    for n, split in enumerate(("train2014", "val2014", "train2017", "val2017")):
        write_world(world / f"coco{split[-4:]}", range(3 * n + 1, 3 * n + 4), split)
    shutil.copytree(world / "coco2017", served)  # the photos, one by one
    monkeypatch.setattr(coco_small, "read_ids", lambda name: [8, 10, 12])
    releases = {}
    for release, archives in download.RELEASES.items():
        for archive in archives:
            shutil.make_archive(
                served / archive.path.removesuffix(".zip"), "zip", world / release, archive.directory_name
            )
        paths = [(archive.path, served / archive.path) for archive in archives]
        releases[release] = [
            download.Archive(name, path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest())
            for name, path in paths
        ]

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(download, "RELEASES", releases)
        yield served, requested_paths
        server.shutdown()


@pytest.mark.parametrize(
    ("profile", "version", "ids", "requests"),
    [("coco-small", 1, [10, 11, 12], 2), ("coco-small", 2, [8, 10, 12], 4), ("paper", 1, [1, 2, 3, 4, 5, 6], 3)],
)
def test_a_profile_fetches_its_release_once(server_state, tmp_path, cache, profile, version, ids, requests):
    for out in "ab":
        run = Run(
            tmp_path / out,
            profile=profile,
            data_version=version,
            downloads=tmp_path / "dl",
            cache=cache,
            backbone="resnet18.a1_in1k",
        )
        assert run.dataset.images.index.tolist() == ids
        assert all(run.dataset.get_path(image).exists() for image in ids)
    assert len(server_state[1]) == requests


def test_a_damaged_download_is_never_used_and_a_rerun_goes_on(server_state, tmp_path):
    archive = server_state[0] / "zips/val2017.zip"
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-9])
    with pytest.raises(InputError, match="cannot download .*val2017.zip: its SHA-256"):
        download.fetch_coco("coco2017", tmp_path / "dl")
    assert not list((tmp_path / "dl").rglob("val2017*"))
    archive.write_bytes(whole)
    (tmp_path / "dl/coco2017.tmp/val2017").mkdir(parents=True)  # as a kill while unpacking leaves it
    (tmp_path / "dl/coco2017.tmp/val2017/half.png").touch()
    assert len(list((download.fetch_coco("coco2017", tmp_path / "dl") / "val2017").iterdir())) == 3
    assert server_state[1].count("/annotations/annotations_trainval2017.zip") == 1


def test_archives_put_there_by_hand_are_checked_and_used(server_state, tmp_path):
    (folder := tmp_path / "dl").mkdir()
    shutil.copy(server_state[0] / "annotations/annotations_trainval2017.zip", folder)
    (folder / "val2017.zip").write_bytes(b"half")
    with pytest.raises(InputError, match="val2017.zip is incomplete"):
        download.fetch_coco("coco2017", folder)
    shutil.copy(server_state[0] / "zips/val2017.zip", folder)
    assert (download.fetch_coco("coco2017", folder) / "val2017/000010.png").exists()
    assert server_state[1] == []


def test_free_disk_is_checked_first(server_state, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(InputError, match="GB free"):
        download.fetch_coco("coco2014", tmp_path / "dl")
    assert server_state[1] == []


def test_a_stalled_download_resumes_from_its_last_byte(tmp_path, monkeypatch):
    content, offsets = bytes(range(256)) * 40, []

    class StallingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            offsets.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
            self.end_headers()
            self.wfile.write(content[start : start + 4096])
            time.sleep(0.6 * (len(offsets) == 1))  # the first response stalls, and the second is cut off

    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.3)
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1024)
    (tmp_path / "file.partial").write_bytes(content[:1024])  # from an earlier run
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), StallingHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        path = download.download_file(url, tmp_path / "file", hashlib.sha256(content).hexdigest())
        server.shutdown()
    assert path.read_bytes() == content and offsets == [1024, 5120, 9216]


def test_recorded_games_are_fetched_once_and_checked_by_digest(server_state, tmp_path, monkeypatch):
    games = tmp_path / "repository/ICCA-e0d286c/src/ICCA_data"
    write_recorded_games(games)
    shutil.make_archive(server_state[0] / "games", "zip", tmp_path / "repository")
    monkeypatch.setattr(recorded_games, "URL", f"{download.HOST}games.zip")
    with pytest.raises(InputError, match="digest of its games differs"):
        recorded_games.fetch_recorded_games(tmp_path / "dl")
    monkeypatch.setattr(recorded_games, "CONTENT_DIGEST", recorded_games.compute_content_digest(games))
    directories = [recorded_games.fetch_recorded_games(tmp_path / "dl") for _ in range(2)]
    assert read_tree(directories[0]) == read_tree(games) and server_state[1] == ["/games.zip"] * 2
