"""Runs a model under ONNX Runtime's profiler.

It is a process of its own, since a damaged model may crash or hang. It reads a pickled request from
stdin, and writes JSON to the file that it is given.
"""

import json
import os
import pickle
import sys
import time
from pathlib import Path
from typing import Any

_MOST_CALLS, _ENOUGH_SECONDS = 6, 2


def _outermost_nodes(events: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Of each call. A Loop's time includes that of the nodes inside it."""
    calls: list[list[dict[str, Any]]] = []
    busy_until = 0
    for event in sorted(events, key=lambda each: (each["ts"], -each["dur"])):
        if event["name"] == "model_run":
            calls.append([])
        elif calls and event["name"].endswith("_kernel_time") and event["ts"] >= busy_until:
            busy_until, given = event["ts"] + event["dur"] - 1, event["args"]
            node = {
                "name": event["name"].removesuffix("_kernel_time"), "op": given["op_name"],
                "milliseconds": event["dur"] / 1e3, "outputs": given.get("output_type_shape", []),
            }  # fmt: skip
            calls[-1].append(node)
    return calls


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime as ort

    model, folder, inputs, threads, optimises = pickle.load(sys.stdin.buffer)
    answer, options = Path(sys.argv[1]), ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(answer)
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    if not optimises:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    # Ones are valid as tokens, masks and lengths.
    feeds = {name: np.ones(dims, dtype) for name, (dims, dtype) in inputs.items()}
    deadline = time.monotonic() + _ENOUGH_SECONDS
    for _ in range(_MOST_CALLS if optimises else 1):
        session.run(None, feeds)
        if time.monotonic() > deadline:
            break
    calls = _outermost_nodes(json.loads(Path(session.end_profiling()).read_bytes()))
    fastest = min(calls, key=lambda nodes: sum(node["milliseconds"] for node in nodes))
    answer.write_text(json.dumps({"version": ort.__version__, "nodes": fastest}))


if __name__ == "__main__":
    main()
