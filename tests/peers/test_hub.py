"""`hf:` names and transformers folders, against a hub of the tests' own."""

import hashlib
import json
import socket
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from tests.helpers import dnnbench, jsonl
from tests.peers.gguf_models import write_model
from tests.peers.models import encoder

pytestmark = pytest.mark.usefixtures("write")
SHAPE, CHECK = "--shape=batch=1,tokens=8", ("--mode=C", "--backend=onnxruntime")
TOKEN, SIZES = "hf_granted", {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}


class Hub(BaseHTTPRequestHandler):
    """Serves the folder `hub`. The models of the owner `gated` need the token."""

    def log_message(self, *_):
        pass

    def _found(self):
        if self.path.startswith("/api/models/"):
            folder = Path("hub", *self.path.split("/")[3:5])
            paths = sorted(str(e.relative_to(folder)) for e in folder.rglob("*") if e.is_file())
            listing = [{"type": "file", "path": each, "size": 1, "oid": "0"} for each in paths]
            return 200, "", json.dumps(listing).encode()
        _, owner, name, _, revision, *file = self.path.split("/")
        if owner == "gated" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, "GatedRepo", b""
        if not Path("hub", owner, name).exists():
            return 401, "RepoNotFound", b""
        if revision != "main":
            return 404, "RevisionNotFound", b""
        if not (path := Path("hub", owner, name, *file)).is_file():
            return 404, "EntryNotFound" * (owner != "mirrored"), b""
        return 200, "", path.read_bytes()

    def do_HEAD(self):
        status, error, body = self._found()
        self.send_response(status)
        headers = {
            "X-Error-Code": error, "X-Repo-Commit": "0" * 40, "Content-Length": len(body),
            "ETag": hashlib.sha256(body).hexdigest(),
        }  # fmt: skip
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.server.fetched.append(self.path.rpartition("/")[2])
        self.wfile.write(self.do_HEAD())


@pytest.fixture
def hub(tmp_path, write):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched = []
        server.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_TOKEN": "",
            "HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }  # fmt: skip
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def published(path):
    Path("hub", path).parent.mkdir(parents=True, exist_ok=True)
    return f"hub/{path}"


def test_a_file_comes_with_its_weights_once_and_then_needs_no_network(hub):
    encoder(published("o/m/onnx/a.onnx"), save_as_external_data=True, location="a.data")
    command = "model", "hf:o/m/onnx/a.onnx", SHAPE, *CHECK
    (record,) = jsonl(*command, env=hub.env).records
    assert record["status"] == "PASSED" and "hf:o/m/onnx/a.onnx" in record["problem"]
    assert jsonl(*command, env=hub.env | {"HF_HUB_OFFLINE": "1"}).statuses == ["PASSED"]
    assert "matmul" in dnnbench("import", "hf:o/m/onnx/a.onnx", SHAPE, env=hub.env).out
    assert hub.fetched == ["a.onnx", "a.data"]


def test_a_token_opens_a_gated_model(hub):
    write_model(published("gated/m/a.gguf"))
    done = dnnbench("import", "hf:gated/m/a.gguf", "--tokens=1", env=hub.env)
    assert done.code == 2 and "accept its terms" in done.err and "HF_TOKEN" in done.err
    done = dnnbench("import", "hf:gated/m/a.gguf", "--tokens=1", env=hub.env | {"HF_TOKEN": TOKEN})
    assert done.code == 0 and "matmul" in done.out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m", "expected hf:OWNER/NAME"),
        ("o/absent", "the hub has no model o/absent; check the name"),
        ("o/m@v2/a.onnx", "no branch, tag or commit v2"),
        ("o/m/b.onnx", "o/m has no file b.onnx. It has a.onnx; name one as hf:o/m/PATH"),
        ("mirrored/m/b.onnx", "no model mirrored/m, or it has no file b.onnx"),
        ("o/m/../a.onnx", "outside the model's folder"),
        ("o/m", "pickles, which may run code"),
        ("o/m/pytorch_model.pt", "is not ONNX, but"),
    ],
)
def test_what_cannot_be_fetched_is_named(hub, name, message):
    for owner in ("o", "mirrored"):
        Path(published(f"{owner}/m/a.onnx")).touch()
    Path("hub/o/m/config.json").write_text('{"model_type": "bert"}')
    Path("hub/o/m/pytorch_model.bin").touch()
    done = dnnbench("model", f"hf:{name}", env=hub.env)
    assert done.code == 2 and message in done.err and done.err.count("error:") == 1
    assert "pytorch_model.bin" not in hub.fetched


def test_no_network_is_named(hub, write):
    """The library waits 23 s between its retries."""
    write({"hurried/sitecustomize.py": "import time; time.sleep = lambda seconds: None"})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "PYTHONPATH": "hurried"}
        done = dnnbench("model", "hf:o/m/a.onnx", env=hub.env | env)
    assert done.code == 2 and "cannot be reached" in done.err and "check the network" in done.err


def test_a_decoder_is_exported_once_and_its_cache_of_keys_works(hub, tmp_path):
    import torch
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=40, num_attention_heads=4, num_key_value_heads=2, initializer_range=0.3, **SIZES
    )
    model = transformers.LlamaForCausalLM(config).eval()
    model.save_pretrained(published("o/m"), max_shard_size="8KB")
    env, tokens = hub.env | {"DNNBENCH_CACHE_DIR": str(tmp_path / "cache")}, torch.arange(7)[None]
    with torch.no_grad():
        wanted = model(tokens).logits[:, 6:]
        (layer,) = model(tokens[:, :6]).past_key_values.layers
    past = {"past_key_values.0.key": layer.keys, "past_key_values.0.value": layer.values}
    np.savez("in.npz", input_ids=tokens[:, 6:], **past)
    done = jsonl("model", "hf:o/m", "--inputs=in.npz", *CHECK, "--dump=d", env=env)
    assert done.statuses == ["PASSED"] and "exporting hf:o/m" in done.err
    np.testing.assert_allclose(np.load("d/0/outputs.npz")["logits"], wanted, atol=1e-4)
    done = jsonl("model", "hf:o/m", "--tokens=1,5", *CHECK, env=env)
    assert [each["dims"]["sequence_length"] for each in done.records] == [1, 5]
    assert done.statuses == ["PASSED"] * 2 and "exporting" not in done.err


@pytest.mark.parametrize("kind", ["Bert", "ViT"])
def test_a_folder_gives_what_transformers_gives(kind, monkeypatch, tmp_path):
    import torch
    import transformers

    config = getattr(transformers, f"{kind}Config")(
        vocab_size=40, num_attention_heads=2, image_size=32, **SIZES
    )
    model = getattr(transformers, f"{kind}Model")(config).eval()
    model.save_pretrained("saved")
    env = {"DNNBENCH_CACHE_DIR": str(tmp_path / "cache")}
    assert jsonl("model", "saved", *CHECK, "--dump=d", env=env).statuses == ["PASSED"]
    with torch.no_grad():
        wanted = model(**{n: torch.from_numpy(v) for n, v in np.load("d/0/inputs.npz").items()})
    for name, values in np.load("d/0/outputs.npz").items():
        np.testing.assert_allclose(values, wanted[name], atol=1e-4)


def test_a_models_own_code_never_runs(write, tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    write({
        "saved/config.json": json.dumps({"model_type": "own", "auto_map": classes}),
        "saved/own.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
        "saved/model.safetensors": b"",
    })  # fmt: skip
    done = dnnbench("model", "saved", env={"DNNBENCH_CACHE_DIR": str(tmp_path / "cache")})
    assert done.code == 2 and "code of its own, which is never run" in done.err
    assert not Path("ran").exists()
