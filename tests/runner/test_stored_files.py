"""Files that each release wrote open whole. Their names give the commit or the version."""

import csv
import json

import pytest

from dnnbench.runner.result_files import read_results
from dnnbench.sets.yaml_sets import YamlSource
from tests.helpers import ROOT, dnnbench, entries

DATA = ROOT / "tests/data"


@pytest.mark.parametrize("path", sorted(DATA.glob("results_*.jsonl")), ids=lambda path: path.name)
def test_every_field_of_a_stored_result_is_read(path, tmp_path):
    records = list(map(json.loads, path.read_text().splitlines()))
    for record, result in zip(records, read_results(path), strict=True):
        assert {name: getattr(result, name) for name in record} == record
    assert dnnbench("report", path, "-o", tmp_path / "r.html").code == 0


def test_a_stored_table_is_its_json():
    path = DATA / "results_d04df85.csv"
    assert read_results(path) == read_results(path.with_suffix(".jsonl"))
    assert "model" not in next(csv.reader(path.open()))


@pytest.mark.parametrize(("name", "model"), [("set_d04df85", None), ("set_model", "encoder.onnx")])
def test_an_imported_set_keeps_its_layers(name, model):
    first, *others = entries(YamlSource([str(DATA / f"{name}.yaml")]))
    assert (first.name, first.count, len(others)) == ("layer0/MatMul", 2, 2)
    assert first.coverage.share > 0 and (first.in_model and first.in_model.file) == model
