"""Small ONNX models for the tests."""

from dnnbench.cli.model_files import ModelFiles
from dnnbench.sets.importing import onnx_model


def sized(path, shapes=(), inputs=None, values=()):
    options = {"shapes": shapes, "inputs": inputs, "input_values": values}
    (found,) = ModelFiles({str(path): path}, options).sized(str(path))
    return found


def import_model(path, shapes=()):
    return onnx_model.import_model(sized(path, shapes).model)
