"""`by_hand.py RUNTIME MODEL INPUTS THREADS`: a model timed as its user would, without dnnbench."""

import os
import resource
import sys
import time

import numpy as np

runtime, path, feeds, threads = *sys.argv[1:3], dict(np.load(sys.argv[3])), int(sys.argv[4])
os.environ["ORT_DISABLE_TELEMETRY"], sys.modules["openvino_telemetry"] = "1", None
library = __import__(runtime)
if runtime == "onnxruntime":
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    run, arguments = library.InferenceSession(path, options).run, (None, feeds)
else:
    settings = {"INFERENCE_NUM_THREADS": threads}
    run, arguments = library.Core().compile_model(path, "CPU", settings), (feeds,)
times = []
while len(times) < 12 or sum(times[3:]) < 1:
    started = time.perf_counter()
    run(*arguments)
    times.append(time.perf_counter() - started)
print(np.median(times[3:]) * 1e3, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
