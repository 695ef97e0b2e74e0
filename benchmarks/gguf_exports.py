"""`gguf_exports.py LLAMA FOLDER`: SmolLM2 in three types, made by llama.cpp's own tools."""

import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download

from benchmarks.blocks import FILE_TYPES

llama, folder = map(Path, sys.argv[1:])
needed = ["config.json", "tokenizer*.json", "model.safetensors"]
source = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=needed)
with tempfile.TemporaryDirectory() as scratch:
    floats = Path(scratch, "f16.gguf")
    convert = sys.executable, llama / "convert_hf_to_gguf.py", source, "--outtype=f16"
    subprocess.run([*convert, f"--outfile={floats}"], check=True)
    for kind in FILE_TYPES:
        target = folder / f"smollm2_{kind}.gguf"
        subprocess.run([llama / "build/bin/llama-quantize", floats, target, kind], check=True)
