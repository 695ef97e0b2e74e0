"""A program: writes the transformers model in a folder as ONNX, with the names that Optimum gives.
Its last line of output is a remark on the model, or the reason for a failure."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

# The exporter fixes a size of 0 or 1, and takes equal sizes for one dimension.
_BATCH, _TOKENS, _CACHED = 2, 3, 5
_USUAL_IMAGE = 224
_OF_TOKENS = {0: "batch_size", 1: "sequence_length"}


class _Input(NamedTuple):
    example: Any
    axes: dict[int, str]


class _Call(NamedTuple):
    """`run` takes the inputs by name, and gives the outputs so."""

    inputs: dict[str, _Input]
    run: Callable[[dict[str, Any]], dict[str, Any]]


class _Module(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, call: _Call) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, inputs: list[Any]) -> tuple[Any, ...]:
        return tuple(self._call.run(dict(zip(self._call.inputs, inputs, strict=True))).values())


def _tokens(count: int) -> Any:
    return torch.ones(_BATCH, count, dtype=torch.int64)


def _plain(model: Any, inputs: dict[str, _Input]) -> _Call:
    return _Call(
        inputs, lambda given: {n: e for n, e in model(**given).items() if torch.is_tensor(e)}
    )


def _encoder(model: Any) -> _Call:
    has_types = getattr(model.config, "type_vocab_size", 0) > 1
    names = ["input_ids", "attention_mask", *["token_type_ids"] * has_types]
    model.config.use_cache = False
    return _plain(model, {name: _Input(_tokens(_TOKENS), _OF_TOKENS) for name in names})


def _vision(model: Any, folder: Path) -> _Call:
    """At the size that its preprocessor makes."""
    path = folder / "preprocessor_config.json"
    given = json.loads(path.read_bytes()) if path.exists() else {}
    size = given.get("crop_size") or given.get("size")
    if isinstance(size, dict):
        size = (size["height"], size["width"]) if "height" in size else None
    size = size or getattr(model.config, "image_size", _USUAL_IMAGE)
    sides = (size, size) if isinstance(size, int) else size
    image = torch.zeros(_BATCH, getattr(model.config, "num_channels", 3), *sides)
    return _plain(model, {"pixel_values": _Input(image, {0: "batch_size"})})


def _named(cache: Any, prefix: str) -> dict[str, Any]:
    return {
        f"{prefix}.{number}.{part}": values
        for number, layer in enumerate(cache.layers)
        for part, values in (("key", layer.keys), ("value", layer.values))
    }


def _decoder(model: Any) -> _Call:
    cache = transformers.DynamicCache()
    model(_tokens(_CACHED), past_key_values=cache, use_cache=True)
    past, axes = _named(cache, "past_key_values"), {0: "batch_size", 2: "past_sequence_length"}
    inputs = {
        "input_ids": _Input(_tokens(_TOKENS), _OF_TOKENS),
        "attention_mask": _Input(
            _tokens(_CACHED + _TOKENS), {0: "batch_size", 1: "total_sequence_length"}
        ),
        "position_ids": _Input(_tokens(_TOKENS).cumsum(1) + _CACHED - 1, _OF_TOKENS),
    } | {name: _Input(values.contiguous(), axes) for name, values in past.items()}

    def run(given: dict[str, Any]) -> dict[str, Any]:
        old = [given.pop(name) for name in past]
        cache = transformers.DynamicCache(list(zip(old[::2], old[1::2], strict=True)))
        logits = model(**given, past_key_values=cache, use_cache=True).logits
        return {"logits": logits, **_named(cache, "present")}

    return _Call(inputs, run)


def _load(folder: Path) -> tuple[Any, list[str]]:
    """With the weights that the files lack. The config could name kernels to download."""
    stated = json.loads((folder / "config.json").read_bytes())
    if stated["model_type"] not in transformers.CONFIG_MAPPING:
        if "auto_map" in stated:
            raise ValueError("it needs code of its own, which is never run")
        raise ValueError(f"transformers {transformers.__version__} has no {stated['model_type']}")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    kind = getattr(transformers, (config.architectures or ["AutoModel"])[0], None)
    is_model = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    model, loading = (kind if is_model else transformers.AutoModel).from_pretrained(  # type: ignore[union-attr]
        folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False,
        attn_implementation="eager", output_loading_info=True,
    )  # fmt: skip
    return model.eval(), sorted(loading["missing_keys"])


def export(folder: Path, target: Path) -> str:
    model, missing = _load(folder)
    if model.main_input_name == "pixel_values":
        call = _vision(model, folder)
    elif model.main_input_name == "input_ids":
        call = _decoder(model) if model.can_generate() else _encoder(model)
    else:
        raise ValueError(f"it takes {model.main_input_name}, and neither text nor images")
    examples = {name: each.example for name, each in call.inputs.items()}
    program = torch.onnx.export(
        _Module(model, call).eval(), (list(examples.values()),), dynamo=True, verbose=False,
        input_names=list(examples), output_names=list(call.run(dict(examples))),
        dynamic_shapes=([each.axes for each in call.inputs.values()],),
    )  # fmt: skip
    program.model.metadata_props["exported_by"] = "dnnbench"
    program.save(target, external_data=True)
    return (
        f"its files lack {len(missing)} weights, such as {missing[0]}, which are random"
        if missing
        else ""
    )


if __name__ == "__main__":
    try:
        with torch.no_grad(), redirect_stdout(sys.stderr):
            remark = export(*map(Path, sys.argv[1:]))
    except Exception as error:  # Those of transformers and of the exporter have no common base.
        print(str(error.__cause__ or error).strip().partition("\n")[0] or repr(error))
        sys.exit(1)
    print(remark)
