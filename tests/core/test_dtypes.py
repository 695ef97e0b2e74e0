import ml_dtypes
import numpy as np
import pytest

from dnnbench.core.arrays import numpy_type, rounded
from dnnbench.core.dtypes import TYPES


@pytest.mark.parametrize("name", [name for name in TYPES if name != "bin"])
def test_each_row_agrees_with_its_storage(name):
    row, is_float = TYPES[name], TYPES[name].mantissa_bits is not None
    storage = {"s4": ml_dtypes.int4, "u4": ml_dtypes.uint4}.get(name, numpy_type(name))
    info = (ml_dtypes.finfo if is_float else ml_dtypes.iinfo)(storage)
    assert (row.bits, row.lowest, row.highest) == (info.bits, float(info.min), float(info.max))
    assert not is_float or row.mantissa_bits == info.nmant


@pytest.mark.parametrize(
    ("name", "values", "stored"),
    [
        ("s4", [-9, -2.5, 3.5, 7.6], [-8, -2, 4, 7]),
        ("u8", [-1, 0.5, 1.5, 300], [0, 0, 2, 255]),
        ("f4_e2m1", [0.25, 0.75, 2.5, 5], [0, 1, 2, 4]),
        ("f8_e4m3", [17, 19, 440], [16, 20, 448]),
        ("bf16", [257, 259], [256, 260]),
    ],
)
def test_rounding_is_to_the_nearest_even(name, values, stored):
    assert rounded(np.array(values, float), name).astype(float).tolist() == stored
