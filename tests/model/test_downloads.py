import hashlib
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from huggingface_hub import constants
from huggingface_hub.utils import WeakFileLock

from labkit import connect
from labkit.cli import demo, examination
from labkit.errors import LabkitError
from labkit.model.checkpoint import weight_shapes
from labkit.model.config import from_hub_config
from labkit.model.hub import DEFAULT_MODEL, INDEX, ModelUnavailable, fetch_model, find_model
from labkit.paths import DATA

COMMIT = "c0ffee00" * 5
FIRST, LAST = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
CONFIG = {
    "model_type": "llama",
    "vocab_size": 12_288,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 8192,
}
PAGE = b"<html>Please log in</html>"


def tiny_model():
    random = np.random.default_rng(0)
    shapes = weight_shapes(from_hub_config(CONFIG))
    weights = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    shard_of = {name: LAST if name == "lm_head.weight" else FIRST for name in weights}
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer.json": (DATA / "tokenizer.json").read_bytes(),
        "tokenizer_config.json": b'{"eos_token": "<|im_end|>"}',
        "chat_template.jinja": b"{% for message in messages %}{{ message.content }}<|im_end|>{% endfor %}",
        INDEX: json.dumps({"weight_map": shard_of}).encode(),
        **{
            shard: safetensors.numpy.save({name: w for name, w in weights.items() if shard_of[name] == shard})
            for shard in (FIRST, LAST)
        },
    }


MODEL = tiny_model()
HALF = len(MODEL[LAST]) // 2


class Hub(BaseHTTPRequestHandler):
    """Its /api is a web page and its Xet is down. `server.faults` says what else goes wrong, file by file."""

    def do_GET(self):
        hub, file = self.server, self.path.rpartition("/")[2]
        fault = hub.faults.get(file)
        if fault == "silent":
            hub.closing.wait()
        elif self.path.startswith("/api") or fault == "page":
            self.answer(200, {"content-type": "text/html"}, PAGE)
        elif self.path.startswith("/xet") or fault == "error":
            self.answer(500, {}, b"")
        elif not self.path.startswith(f"/{DEFAULT_MODEL}/") or file not in hub.files:
            self.answer(404, {}, b"")
        else:
            self.serve(file, hub.files[file], fault)

    do_HEAD = do_GET

    def serve(self, file, content, fault):
        large = file.endswith(".safetensors")
        digest = (hashlib.sha256 if large else hashlib.sha1)(content).hexdigest()
        headers = {"x-repo-commit": COMMIT, "etag": f'"{digest}"', "content-length": len(content)}
        if large:
            xet = f"{self.server.url}/xet"
            headers |= {"x-xet-hash": digest, "x-xet-refresh-route": xet, "link": f'<{xet}>; rel="xet-auth"'}
        if file == LAST and "/cdn/" not in self.path:  # as on the real hub; FIRST comes as from a mirror
            linked = {"x-linked-etag": digest, "x-linked-size": len(content), "content-length": 0}
            cdn = {"location": f"{self.server.url}/{DEFAULT_MODEL}/cdn/{file}", "etag": "0" * 64}
            return self.answer(302, headers | linked | cdn, b"")
        if self.command == "HEAD":
            return self.answer(200, headers, b"")
        start = 0 if fault == "no ranges" else int(self.headers.get("range", "bytes=0-")[6:-1])
        self.server.asked.append((file, start))
        body = {"garbled": content[:-4] + b"oops", "page for a body": PAGE}.get(fault, content)[start:]
        sent = {
            "drops": body[: HALF // 2 + 1],
            "ends early": content[start:HALF],
            "stalls": content[start:HALF],
        }.get(fault, body)
        return self.answer(206 if start else 200, headers | {"content-length": len(body)}, sent, fault)

    def answer(self, status, headers, body, fault=None):
        self.send_response(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if fault == "slow":
            for piece in np.array_split(np.frombuffer(body, np.uint8), 16):
                self.server.closing.wait(0.05)
                self.wfile.write(piece.tobytes())
        elif self.command == "GET":
            self.wfile.write(body)
        if fault == "stalls":
            self.server.closing.wait()

    def log_message(self, *arguments):
        pass


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy that leads to the mock hub and nowhere else."""

    def handle(self):
        if self.server.faults:
            self.server.closing.wait()
            return
        self.rfile.read(3)
        self.wfile.write(b"\5\0")
        self.server.asked.append(int.from_bytes(self.rfile.read(10)[-2:]))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(self.server.hub.server_address) as hub, suppress(ConnectionError):
            other = {hub: self.request, self.request: hub}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@contextmanager
def serving(handler, scheme):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.url = f"{scheme}://127.0.0.1:{server.server_address[1]}"
        server.faults, server.asked, server.closing = {}, [], threading.Event()
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """The only hub, with an empty cache, and with the client's own timeouts set too high to help."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("HF_", "LABKIT_MODELS")):
            monkeypatch.delenv(name)
    with serving(Hub, "http") as server:
        server.files = dict(MODEL)
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_ETAG_TIMEOUT": 10**9,
            "HF_HUB_DOWNLOAD_TIMEOUT": 10**9,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        huggingface_hub.close_session()  # a session keeps the proxies that it began with
        yield server
        huggingface_hub.close_session()


@pytest.fixture
def proxy(hub, monkeypatch):
    with serving(Socks, "socks5") as server:
        server.hub = hub
        monkeypatch.setenv("ALL_PROXY", server.url)
        yield server


@pytest.fixture(params=["cache", "kit"])
def into(request, tmp_path):
    return tmp_path / "我的 kit" if request.param == "kit" else None


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name != ".lock"}


def starts(hub, file):
    return [start for name, start in hub.asked if name == file]


def test_a_fetched_model_answers_and_needs_the_hub_no_more(hub, into, monkeypatch):
    folder = fetch_model(DEFAULT_MODEL, into)
    assert contents(folder) == MODEL
    hub.files.clear()
    monkeypatch.setenv("LABKIT_MODELS", str(into or ""))
    assert find_model(DEFAULT_MODEL) == fetch_model(DEFAULT_MODEL, into) == folder
    reply = connect(DEFAULT_MODEL).ask([{"role": "user", "content": "hi"}], max_tokens=3, temperature=0)
    assert reply.usage.completion_tokens == 3


def test_the_hubs_own_client_finds_what_we_fetched():
    folder = fetch_model(DEFAULT_MODEL)
    assert folder.samefile(huggingface_hub.snapshot_download(DEFAULT_MODEL, local_files_only=True))
    assert huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).warnings == []


def test_what_the_hubs_own_client_fetched_is_used_and_repaired(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    for file in MODEL:
        huggingface_hub.hf_hub_download(DEFAULT_MODEL, file)
    (find_model(DEFAULT_MODEL) / LAST).write_bytes(MODEL[LAST][:HALF])
    assert contents(fetch_model(DEFAULT_MODEL)) == MODEL
    assert (starts(hub, FIRST), starts(hub, LAST)) == ([0], [0, 0])


def test_a_kit_takes_its_weights_from_the_cache(hub, tmp_path):
    fetch_model(DEFAULT_MODEL)
    assert contents(fetch_model(DEFAULT_MODEL, tmp_path / "kit")) == MODEL
    assert starts(hub, FIRST) == starts(hub, LAST) == [0]


@pytest.mark.parametrize("file", [file for file in MODEL if file != INDEX])
def test_a_broken_copy_is_refused_and_fetched_again(hub, into, file, monkeypatch):
    monkeypatch.setenv("LABKIT_MODELS", str(into or ""))
    folder = fetch_model(DEFAULT_MODEL, into)
    for damaged in (None, b"", MODEL[file][: len(MODEL[file]) // 2], PAGE):
        (folder / file).unlink()
        if damaged is not None:
            (folder / file).write_bytes(damaged)
        hub.asked.clear()
        assert find_model(DEFAULT_MODEL) is None
        assert contents(fetch_model(DEFAULT_MODEL, into)) == MODEL
        assert {name for name, _ in hub.asked} & {FIRST, LAST} == {file} & {FIRST, LAST}


def test_doctors_advice_gives_a_model_in_spite_of_a_half_made_kit(tmp_path, monkeypatch, capsys):
    kit = fetch_model(DEFAULT_MODEL, tmp_path / "kit")
    (kit / LAST).unlink()
    half_made = contents(kit)
    monkeypatch.setenv("LABKIT_MODELS", str(kit.parent))
    monkeypatch.setattr(examination, "CHECKS", {"model": examination.CHECKS["model"]})
    [finding] = examination.examine()
    assert finding.fix.startswith("labkit fetch")
    assert f'labkit fetch {DEFAULT_MODEL} --into "{kit.parent}"' in capsys.readouterr().err

    cached = fetch_model(DEFAULT_MODEL)
    [finding] = examination.examine()
    assert (finding.fix, finding.detail) == ("", f"{DEFAULT_MODEL} loads from {cached}")
    assert contents(kit) == half_made


def test_a_users_own_folder_is_never_changed(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = tmp_path / DEFAULT_MODEL  # even under a name that the hub has
    own.mkdir(parents=True)
    files = MODEL | {LAST: MODEL[LAST][:HALF]}
    for file, content in files.items():
        (own / file).write_bytes(content)
    with pytest.raises(LabkitError, match=f"{LAST} is cut short"):
        fetch_model(DEFAULT_MODEL)
    with pytest.raises(LabkitError, match="a folder of your own"):
        fetch_model(DEFAULT_MODEL, tmp_path)
    assert (contents(own), hub.asked) == (files, [])


@pytest.mark.parametrize(
    "file, fault, cause",
    [
        ("config.json", "page", "not a model hub"),
        ("config.json", "silent", "went silent"),
        ("tokenizer.json", "page for a body", "tokenizer.json arrived cut short or damaged"),
        (LAST, "error", "500 Internal Server Error"),
        (LAST, "garbled", f"{LAST} arrived cut short or damaged"),
        (LAST, "ends early", "without sending complete message body"),
        (LAST, "stalls", "went silent"),
    ],
)
def test_a_failing_mirror_is_an_error_that_a_later_fetch_recovers_from(hub, file, fault, cause):
    hub.faults[file] = fault
    with pytest.raises(ModelUnavailable, match=cause):
        fetch_model(DEFAULT_MODEL, patience_seconds=0.5)
    assert find_model(DEFAULT_MODEL) is None
    hub.faults.clear()
    assert contents(fetch_model(DEFAULT_MODEL)) == MODEL
    assert starts(hub, FIRST) == [0]


@pytest.mark.parametrize(
    "file, content, cause",
    [
        (LAST, MODEL[LAST][:HALF], "cut short"),
        (LAST, None, "lack lm_head.weight"),
        (INDEX, None, "lack model.embed_tokens.weight"),
        ("chat_template.jinja", None, "lacks 'chat_template'"),
        ("config.json", None, "no model of that name"),
        ("config.json", b"[]", "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mirror_whose_own_copy_is_broken_is_no_success(hub, into, file, content, cause):
    hub.files = {name: held for name, held in (MODEL | {file: content}).items() if held}
    with pytest.raises(ModelUnavailable, match=cause):
        fetch_model(DEFAULT_MODEL, into)
    hub.files = MODEL
    assert contents(fetch_model(DEFAULT_MODEL, into)) == MODEL


def test_an_unsupported_model_costs_no_weights(hub):
    hub.files["config.json"] = json.dumps(CONFIG | {"model_type": "gpt2"}).encode()
    with pytest.raises(LabkitError, match="model_type is 'gpt2'"):
        fetch_model(DEFAULT_MODEL)
    assert starts(hub, FIRST) == []


def test_an_index_cannot_name_a_file_outside_the_folder(hub, tmp_path):
    hub.files[INDEX] = json.dumps({"weight_map": {"a": FIRST, "b": LAST, "c": f"../{LAST}"}}).encode()
    folder = fetch_model(DEFAULT_MODEL, tmp_path / "kit")
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.parametrize(
    "fault, spoiled, expected",
    [(None, False, [HALF]), ("no ranges", False, [0]), (None, True, [HALF, 0])],
)
def test_an_interrupted_download_goes_on_from_its_last_byte(hub, tmp_path, fault, spoiled, expected):
    hub.faults[LAST] = "ends early"
    with pytest.raises(ModelUnavailable):
        fetch_model(DEFAULT_MODEL)
    [part] = tmp_path.rglob("*.part")
    if spoiled:
        part.write_bytes(bytes(HALF))
    hub.faults[LAST], hub.asked = fault, []
    assert contents(fetch_model(DEFAULT_MODEL)) == MODEL
    assert starts(hub, LAST) == expected


@pytest.mark.parametrize("fault, requests", [("slow", 1), ("drops", 4)])
def test_a_download_that_makes_progress_is_not_cut_off(hub, fault, requests):
    hub.faults[LAST] = fault
    assert contents(fetch_model(DEFAULT_MODEL, patience_seconds=0.5)) == MODEL
    assert len(starts(hub, LAST)) == requests


def test_two_downloads_never_write_to_one_folder(hub, tmp_path):
    folder = fetch_model(DEFAULT_MODEL, tmp_path)
    (folder / LAST).unlink()
    with WeakFileLock(folder / ".lock"), pytest.raises(ModelUnavailable, match="Another program"):
        fetch_model(DEFAULT_MODEL, tmp_path, patience_seconds=0.5)
    assert starts(hub, LAST) == [0]


def test_the_command_fetches_through_a_socks_proxy_without_torch(hub, proxy, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from labkit.cli import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "fetch", "--into", tmp_path / "kit"],
        env=os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path)},
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr
    assert contents(next((tmp_path / "kit").iterdir())) == MODEL
    assert set(proxy.asked) == {hub.server_address[1]}


@pytest.mark.parametrize("scheme, cause", [("socks5", "went silent"), ("socks", "Unknown scheme for proxy")])
def test_a_silent_or_misspelt_proxy_is_an_error(proxy, monkeypatch, scheme, cause):
    proxy.faults["all"] = "silent"
    monkeypatch.setenv("ALL_PROXY", proxy.url.replace("socks5", scheme))
    with pytest.raises(ModelUnavailable, match=cause):
        fetch_model(DEFAULT_MODEL, patience_seconds=0.2)


@pytest.mark.parametrize("file, fault", [("config.json", "silent"), (LAST, "stalls")])
def test_the_demo_leaves_a_silent_mirror_for_the_toy(hub, monkeypatch, file, fault):
    monkeypatch.setattr(demo, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(demo, "RULES", 2)
    hub.faults[file] = fault
    result = CliRunner().invoke(demo.demo, ["--json"], catch_exceptions=False)
    assert f"from {hub.url}. It went silent." in result.stderr
    assert "toy" in json.loads(result.stdout)["evidence"]
