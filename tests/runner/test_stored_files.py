"""Files that each release wrote open whole. Their names give the commit or the version."""

import csv
import json
import zipfile

import pytest

from dnnbench.core.errors import InputError
from dnnbench.runner.result_files import read_groups, read_results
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


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_table_is_read_from_any_of_its_groups(tmp_path, ending, encoding):
    header, *rows = (DATA / "results_d04df85.csv").read_text().splitlines()
    path = tmp_path / "r.csv"
    path.write_bytes(ending.join(["", header, *rows, ",,", *rows]).encode(encoding))
    groups = list(read_groups(path))
    assert read_results(path) == read_results(DATA / "results_d04df85.jsonl") * 2
    assert [next(read_groups(path, each.start)).results for each in groups] == [
        each.results for each in groups
    ]


def test_a_table_without_rows_holds_no_result(write):
    write({"r.csv": (DATA / "results_d04df85.csv").read_text().partition("\n")[0]})
    for command, code in (("history", 2), ("merge", 3)):
        done = dnnbench(command, "r.csv")
        assert done.code == code and "r.csv holds no result" in done.err


@pytest.mark.parametrize(
    ("field", "text", "message"),
    [
        ("time_min_ms", "1,5", "got `str` - at `time_min_ms`"),
        ("time_min_ms", "nan", "time_min_ms is nan"),
        ("count", "", "count is missing"),
        ("status", "FINE", "'FINE' - at `status`"),
        ("fused", "{", "fused is not a mapping"),
        ("schema", "2", "schema 2 is from a newer dnnbench"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, field, text, message):
    with (DATA / "results_d04df85.csv").open(newline="") as file:
        row = next(csv.DictReader(file)) | {field: text}
    with (tmp_path / "r.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    with pytest.raises(InputError, match=f"r.csv:2: .*{message}"):
        read_results(tmp_path / "r.csv")


@pytest.mark.parametrize("change", [{"ops": "1"}, {"dims": {"m": 1.5}}, {"profile": [{"ms": 1}]}])
def test_a_field_of_the_wrong_type_is_named(tmp_path, change):
    record = json.loads((DATA / "results_v1.jsonl").read_text().splitlines()[0])
    (tmp_path / "r.jsonl").write_text(json.dumps(record | change))
    with pytest.raises(InputError, match=f"r.jsonl:1: .* at `{next(iter(change))}"):
        read_results(tmp_path / "r.jsonl")


def test_a_workbook_is_named_as_a_likely_cause(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.xlsx", "w") as archive:
        archive.writestr("[Content_Types].xml", "http://schemas.openxmlformats.org\n")
    with pytest.raises(InputError, match=r"r\.xlsx.* workbook"):
        read_results(tmp_path / "r.xlsx")
