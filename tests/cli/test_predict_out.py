"""`predict --out` and `--keep`, with the stored sample of a classifier that has probabilities."""

import csv
import datetime
import decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import ROOT, copy_folder, posix_only, shared

SAMPLE = ROOT / "tests" / "stored" / "format-3-classes"
FEATURES = {"dose": [0.5, 2.0, -1.0], "age": [30, 50, 70]}
KEPT = {
    "id": pa.array([2**53 + 3, None, 2**63 - 1]),
    "code": pa.array(["007", "=1+1", "NA"]),
    "ward": pa.array(["a", None, "a"]).dictionary_encode(),
    "day": pa.array([datetime.date(2020, 1, 2), None, datetime.date(2021, 3, 4)]),
    "price": pa.array([decimal.Decimal("1.50"), None, decimal.Decimal("2.25")]),
    "tags": pa.array([[1, 2], [3, 4], [5, 6]]),
    "score": pa.array([0.1, None, 2.0], pa.float32()),
}


@pytest.fixture(autouse=True)
def model(in_empty_folder):
    copy_folder(SAMPLE / "visits", "model")
    pd.DataFrame(FEATURES).to_csv("rows.csv", index=False)


def test_a_csv_file_has_the_lines_of_standard_output_and_a_header(cli):
    predict = ["predict", "model", "rows.csv", "--keep", "age", "--probability"]
    assert cli(*predict, "--out", "new/out.csv").out.startswith("Wrote 3 rows to ")
    assert Path("new/out.csv").read_text() == cli(*predict, "--with-header").out


def test_kept_columns_come_back_as_they_were_stored(cli):
    pq.write_table(pa.table(KEPT | FEATURES), "rows.parquet")
    predict = ["predict", "model", "rows.parquet", "--keep", ",".join(KEPT), "--probability"]
    assert cli(*predict, "--out", "out.parquet").status == 0
    table = pq.read_table("out.parquet")
    assert table.select([*KEPT]).equals(pq.read_table("rows.parquet").select([*KEPT]))
    assert table.column_names[len(KEPT) :] == ["outcome", "model score", "probability"]
    assert set(table["outcome"].to_pylist()) == {"+ill", "well"}
    rows = [*csv.reader(cli(*predict).out.splitlines())]
    assert [row[: len(KEPT)] for row in rows] == [
        ["9007199254740995", "007", "a", "2020-01-02", "1.50", "[1, 2]", "0.1"],
        ["", "'=1+1", "", "", "", "[3, 4]", ""],
        ["9223372036854775807", "NA", "a", "2021-03-04", "2.25", "[5, 6]", "2"],
    ]
    assert {row[len(KEPT)] for row in rows} == {"'+ill", "well"}
    assert [float(row[-1]) for row in rows] == table["probability"].to_pylist()


def test_a_row_that_is_left_out_has_nulls(cli):
    Path("rows.csv").write_text("id,dose,age\n01,1,40\n02,,50\n")
    cli("predict", "model", "rows.csv", "--keep", "id", "--missing", "drop", "--out", "out.parquet")
    table = pq.read_table("out.parquet")
    assert table.to_pylist()[1] == {"id": "02", "outcome": None, "score": None}
    assert table["score"].null_count == 1


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_fault_leaves_the_earlier_file(cli, name):
    cli("predict", "model", "rows.csv", "--out", name)
    earlier = Path(name).read_bytes()
    Path("rows.csv").write_text("dose,age\n1,40\nmuch,50\n")
    assert "rows.csv" in cli("predict", "model", "rows.csv", "--out", name).refusal()
    assert "absent.csv" in cli("predict", "model", "absent.csv", "--out", name).refusal()
    assert Path(name).read_bytes() == earlier and not [*Path().glob(".*")]


@posix_only
def test_neither_the_data_nor_the_model_is_written_over(cli):
    Path("parts").mkdir()
    pq.write_table(pa.table(FEATURES), "parts/0.parquet")
    Path("soft.csv").symlink_to("rows.csv")
    Path("hard.csv").hardlink_to("rows.csv")
    Path("hard.parquet").hardlink_to("parts/0.parquet")
    Path("linked").symlink_to("parts")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for data, outs in {
        "rows.csv": ["rows.csv", "soft.csv", "hard.csv", "model/model.npz", "model/roc.csv"],
        "soft.csv": ["rows.csv", "model", "out.xlsx"],
        "parts": ["parts/0.parquet", "parts/new.parquet", "linked/new.parquet", "hard.parquet"],
    }.items():
        for out in outs:
            assert "--out" in cli("predict", "model", data, "--out", out).refusal()
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_from_the_heart_table_to_a_decision_for_each_patient(cli, no_plots):
    heart = shared("data/Heart.csv")
    run = ["run", heart, "--drop", 1, "--missing", "mean", "--C", 1, "--gamma", 0.01]
    assert cli(*run, "--backend", "batch-cpu", "--out", "heart").status == 0
    predict = ["predict", "heart", heart, "--keep", 1, "--probability", "--threshold", 0.3]
    assert cli(*predict, "--out", "out.csv").status == 0
    table = pd.read_csv("out.csv")
    assert table["1"].tolist() == [*range(1, 304)]
    assert ((table.AHD == "Yes") == (table.probability >= 0.3)).all()
