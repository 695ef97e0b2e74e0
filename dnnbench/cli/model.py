"""`dnnbench model`"""

from typing import Any

import click

from dnnbench.backends import RUNTIMES, installed_runtimes, parse_backends
from dnnbench.cli import completion, options
from dnnbench.cli.execute import execute
from dnnbench.cli.help import Command
from dnnbench.cli.workloads import format_of_model, model_options, source_of_models
from dnnbench.core.errors import InputError, SetupError
from dnnbench.models.problem import FPMATH

_FOR_KERNELS = (
    "fills", "load", "cold_cache", "impl", "skip_impl", "tuned", "no_tuned", "plugin_flags",
    "no_profile",
)  # fmt: skip
_BACKENDS = options.option(
    "--backend", "backends", "LIST", parse_backends,
    "openvino, onnxruntime[:LIB] or ggml[:DIR], timed in turns against the last. [those installed]",
    completion.of_words(tuple(RUNTIMES)),
)  # fmt: skip


@click.command(
    "model",
    cls=Command,
    examples=[
        "model minilm.onnx --shape 'batch_size=1,sequence_length={32..512*2}' --threads 1,2",
        "model voice.onnx --inputs sentence.npz --input scales=0.667,1,0.8",
    ],
    params=[
        *options.driver_options([FPMATH], show_defaults=False),
        _BACKENDS,
        *options.without(
            [*model_options(), *options.run_options(budget_ms=1000)], "backends", *_FOR_KERNELS
        ),
    ],
)
@options.sets_argument("FILE...")
def command(sets: tuple[str, ...], **given: Any) -> int:
    """Time whole models: ONNX on ONNX Runtime and OpenVINO, and GGUF on llama.cpp.

    Each file and shape is a problem of its own. 'dnnbench run' also checks and times the layers.
    """
    for kind in set(map(format_of_model, sets)):
        runtimes = [name for name, own in RUNTIMES.items() if own == kind]
        if not given["backends"] and not installed_runtimes([kind]):
            raise SetupError(
                f"no runtime is installed. Install dnnbench's {' or '.join(map(repr, runtimes))} "
                f"extra (pip install '.[{','.join(runtimes)}]' in its checkout)"
            )
        if given["backends"] and all(spec.model_format != kind for spec in given["backends"]):
            raise InputError(
                f"--backend: a whole model runs on {' or '.join(runtimes)}; for its layers on "
                "other backends, use 'dnnbench run'"
            )
    given = dict.fromkeys(_FOR_KERNELS) | given | {"plugin_flags": ()}
    return execute(source_of_models(sets, given), [FPMATH], given)
