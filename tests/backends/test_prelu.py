from itertools import product

import pytest

from tests.generate import batch
from tests.helpers import ONEDNN, dnnbench, jsonl, needs_onednn

BOTH = "--dir=FWD_D,BWD_DW"
TAGS = "--stag=abx:any,axb:any,aBx8b:any,aBx16b:abx"


def test_every_broadcast(checker):
    dims = (3, 19, 5, 18)
    slopes = ("x".join(map(str, kept)) for kept in product(*((1, size) for size in dims)))
    checker.passes("prelu", f"{BOTH} {TAGS} " + " ".join(f"3x19x5x18:{each}" for each in slopes))


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
@pytest.mark.sweep
def test_any_number_of_threads(checker, threads):
    shapes = "3x19x37x37:1x19 2x10x60x60:1 3x8x40x40:1x8x40x40 2x8x50x50:2x8x50x50"
    checker.passes("prelu", f"{BOTH} {TAGS} {shapes}", threads=threads, fills=("real",))
    checker.passes("prelu", batch("prelu", 40, threads), threads=threads)


def test_streaming_stores(small_caches):
    shapes = "3x48x16x16:1x48 3x48x16x16:3x48x16x16 3x48x16x16:1"
    small_caches.passes("prelu", f"{BOTH} --sdt=f32,bf16 {TAGS} {shapes}", threads=3)


def test_short_ragged_planes_go_together(checker):
    shapes = "3x59x7x7:1x59x1x1 2x32x15x17:1x32x1x1"
    checker.passes("prelu", f"{BOTH} --stag=abx:abx {shapes}", threads=2)


def test_an_empty_tensor(checker):
    checker.passes("prelu", f"{BOTH} 0x6x4:1x6x1")


def test_multiplying_by_a_mask_fails_the_hard_fill(planted):
    select = "vf_select(is_positive, y.at[v], vf_fma(y.at[v], slopes.at[v], (vf){0}))"
    masked = (
        "-vf_from_int(is_positive) * y.at[v] - vf_from_int(~is_positive) * y.at[v] * slopes.at[v]"
    )
    backend = planted("prelu/prelu.c", select, masked)
    (record,) = jsonl("prelu", "1x11:1x11", "--fill=exact,hard", "--backend", backend).records
    assert record["reason"].startswith("hard fill")


def test_tables_say_gigabytes_per_second():
    assert "GB/s" in dnnbench("prelu", "2x6x4x4:1x6", "--mode=F", "--cold-cache=all").out


@needs_onednn
def test_onednn_passes(checker):
    text = f"{BOTH} --stag=abx:any,axb:any 2x16x5x7:1x16 2x16x5x7:2x16x5x7"
    checker.passes("prelu", text, backend=ONEDNN, fills=("exact", "real"))
