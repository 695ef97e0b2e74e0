"""Exports the models that `make bench ARGS=models` imports.

Weights change no time, so each model is built from its configuration, and nothing is downloaded.
"""

import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import torch
import transformers as hf
from onnxruntime import quantization

IMAGE, TOKENS = torch.zeros(1, 3, 224, 224), torch.ones(1, 128, dtype=torch.int64)
SMALL_LLAMA = {
    "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 6, "vocab_size": 49152,
    "num_attention_heads": 9, "num_key_value_heads": 3, "use_cache": False,
}  # fmt: skip
MODELS = {
    "resnet50": lambda: hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000)),
    "mobilenet_v2": lambda: hf.MobileNetV2ForImageClassification(
        hf.MobileNetV2Config(num_labels=1000, tf_padding=False)
    ),
    "vit_b16": lambda: hf.ViTForImageClassification(hf.ViTConfig(num_labels=1000)),
    "bert_base": lambda: hf.BertModel(hf.BertConfig()),
    "llama_small": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL_LLAMA)),
}
OF_TEXT = ("bert_base", "llama_small")


class FirstOutput(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, *inputs):
        return self.model(*inputs)[0]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        image = np.random.default_rng(0).standard_normal(IMAGE.shape, np.float32)
        self._feeds = iter([{"image": image}])

    def get_next(self):
        return next(self._feeds, None)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in MODELS.items():
        is_text = name in OF_TEXT
        inputs = {"tokens": TOKENS, "mask": TOKENS.clone()} if is_text else {"image": IMAGE}
        torch.onnx.export(
            FirstOutput(build()).eval(), tuple(inputs.values()), folder / f"{name}.onnx",
            input_names=list(inputs), verbose=False,
        )  # fmt: skip
    quantization.quantize_static(
        folder / "resnet50.onnx", folder / "resnet50_int8.onnx", Calibration(),
        per_channel=True, activation_type=quantization.QuantType.QUInt8,
    )  # fmt: skip


if __name__ == "__main__":
    main(Path(sys.argv[1]))
