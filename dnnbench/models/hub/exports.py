"""Exports a transformers model to ONNX, once. The exporter sees no file that could run code."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from dnnbench.core.digests import digest_of, mark_of
from dnnbench.core.errors import InputError, file_errors, needing_extra, shorten, warn
from dnnbench.models.hub import CONFIG
from dnnbench.models.problem import refuse_lfs_pointer
from dnnbench.toolchain.cache import exports_dir

WEIGHTS, SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
PREPROCESSOR = "preprocessor_config.json"
_EXPORTER = Path(__file__).with_name("exporter.py")
_BY_HAND = "export it with optimum-cli export onnx, and give its .onnx files"
_PACKAGES = ("transformers", "torch", "onnxscript")


def _read_json(path: Path) -> dict[str, Any]:
    with file_errors("read", path):
        content = path.read_bytes()
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"its {path.name} is not JSON: {shorten(str(error))}") from None
    return found if isinstance(found, dict) else {}


def checked_config(path: Path) -> dict[str, Any]:
    config = _read_json(path)
    if "model_type" not in config:
        raise InputError(f"its {CONFIG} is not that of a transformers model; {_BY_HAND}")
    if config.get("is_encoder_decoder"):
        raise InputError(f"an encoder with a decoder is several graphs; {_BY_HAND}")
    if config.get("quantization_config"):
        raise InputError(
            "its weights are quantized for PyTorch; give the model that they came from"
        )
    return config


def shard_names(index: Path) -> list[str]:
    shards = _read_json(index).get("weight_map")
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else []
    if not names or any("/" in name or not name.endswith(".safetensors") for name in names):
        raise InputError(f"its {index.name} does not list safetensors files beside it")
    return names


def _sources(folder: Path) -> list[Path]:
    if not (folder / CONFIG).is_file():
        raise InputError(f"this folder has no {CONFIG} of a transformers model; name a file in it")
    checked_config(folder / CONFIG)
    if (folder / WEIGHTS).is_file():
        names = [WEIGHTS]
    elif (folder / SHARD_INDEX).is_file():
        names = [SHARD_INDEX, *shard_names(folder / SHARD_INDEX)]
    else:
        raise InputError(
            f"it has no {WEIGHTS}. Weights in other forms are pickles, which may run code; if you "
            "trust them, load the model and write it with save_pretrained"
        )
    for name in names:
        with file_errors("read", folder / name):
            refuse_lfs_pointer(folder / name)
    others = [CONFIG, *[PREPROCESSOR] * (folder / PREPROCESSOR).is_file()]
    return [folder / name for name in (*names, *others)]


def _export(sources: list[Path], target: Path) -> None:
    with needing_extra("transformers", "export a transformers model"):
        for package in (name for name in _PACKAGES if not find_spec(name)):
            raise ImportError(f"No module named {package!r}")
    with TemporaryDirectory() as folder:
        for path in sources:
            Path(folder, path.name).symlink_to(path.resolve())
        done = subprocess.run(
            [sys.executable, _EXPORTER, folder, target], stdin=subprocess.DEVNULL,
            capture_output=True, text=True, errors="replace",
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
        )  # fmt: skip
    said = done.stdout.strip().rpartition("\n")[2].replace(f"{folder}/", "")
    if done.returncode:
        cause = said or f"the exporter ended with status {done.returncode}, perhaps out of memory"
        raise InputError(f"it cannot be exported: {shorten(cause, 300)}; {_BY_HAND}")
    target.with_name("remark").write_text(said)


def exported(folder: Path, name: str) -> Path:
    """A folder's export replaces that of its earlier state."""
    sources, home = _sources(folder), exports_dir() / mark_of(folder.resolve())
    states = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in sources]
    model = home / mark_of(states, digest_of([_EXPORTER])) / "model.onnx"
    with file_errors("write to", home):
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            if not model.is_file():
                print(f"exporting {ascii(name)[1:-1]} to ONNX, which is done once", file=sys.stderr)
                shutil.rmtree(home, ignore_errors=True)
                (partial := home / "partial").mkdir(parents=True)
                _export(sources, partial / model.name)
                partial.rename(model.parent)
        if remark := model.with_name("remark").read_text():
            warn(f"{name}: {remark}")
    return model
