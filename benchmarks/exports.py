"""Fetches the models of `make bench ARGS=models` from the Hugging Face hub, and exports those that
are not ONNX files already."""

import os
import shutil
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

from dnnbench.models.hub import model_path

IMAGE = torch.zeros(1, 3, 224, 224)
DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
RESNET_18 = {"layer_type": "basic", "depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512]}


class Classifier(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return self.model(image).logits


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        image = np.random.default_rng(0).standard_normal(IMAGE.shape, np.float32)
        self._feeds = iter([{"image": image}])

    def get_next(self):
        return next(self._feeds, None)


def _export_classifier(model, path):
    torch.onnx.export(
        Classifier(model).eval(), (IMAGE,), path, input_names=["image"], verbose=False,
        external_data=False,
    )  # fmt: skip


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, place in DOWNLOADS.items():
        shutil.copyfile(hf_hub_download(*place), folder / f"{name}.onnx")
    # Its weights change no time, and the hub has it only in timm's form.
    torch.manual_seed(0)
    resnet = hf.ResNetForImageClassification(hf.ResNetConfig(**RESNET_18, num_labels=1000))
    _export_classifier(resnet, folder / "resnet18.onnx")
    quantization.quantize_static(
        folder / "resnet18.onnx", folder / "resnet18_qdq.onnx", Calibration()
    )
    vit = hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    _export_classifier(vit, folder / "vit.onnx")
    decoder = onnx.load(model_path("hf:HuggingFaceTB/SmolLM2-135M-Instruct"))
    onnx.save(
        decoder, folder / "smollm2.onnx", save_as_external_data=True, location="smollm2.onnx.data"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
