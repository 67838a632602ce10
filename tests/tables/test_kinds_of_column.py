"""Names, gaps, dates, amounts, typed files and workbooks."""

import logging
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import krkgpu
from krkgpu.support.errors import InputError
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.loading import load_test, load_training, rows_in_memory, unlabelled_blocks
from krkgpu.tables.options import ReadOptions, Rules
from tests.tables.test_files import read, read_like

LABELS = ["left", "stayed"] * 6
SEARCH = ["--no-refine", "--folds=2", "--log2c=0,2,2", "--log2g=-3,-1,2", "--backend=sklearn"]


def csv(values):
    frame = pd.DataFrame({"v": values * (12 // len(values)), "n": 1, "y": LABELS})
    return frame.to_csv(index=False, lineterminator="\n")


def parquet(options=None, **columns):
    pq.write_table(pa.table(columns | {"y": columns.get("y", LABELS)}), "data.parquet")
    return load_training(Path("data.parquet"), options or ReadOptions())


def test_names_match_exactly_first():
    data = read("T,t,y\n1,2,a\n3,4,b")
    assert read_like(data, "t,T,Y\n2,1,a").x.tolist() == [[1, 2]]
    assert read("T,t,y\n1,2,a\n3,4,b", drop=["t"]).x.tolist() == [[1], [3]]
    with pytest.raises(InputError, match="lacks the training file's columns t"):
        read_like(read("T,t,y\n1,2,a\n3,4,b", drop=["T"]), "T,y\n1,a")
    with pytest.raises(InputError, match="could be either"):
        read("Age,age,y\n1,2,a\n3,4,b", drop=["AGE"])


def test_a_label_with_the_minus_sign():
    data = read("1.5,\u22121\n2.5,1\n3.5,\u22121\n4.5,-1")
    assert (data.classes, data.y.tolist()) == (("-1", "1"), [0, 1, 0, 0])


def test_parquet_keeps_large_ids_as_stored():
    ids = [2**53 + 3, None] * 6
    schema = parquet(ReadOptions(drop=["id"]), id=ids, v=[0.5] * 12).schema
    [block] = unlabelled_blocks(Path("data.parquet"), ReadOptions(), schema, ["id"], Diagnostics())
    assert block.stored["id"].to_pylist() == ids


@pytest.mark.parametrize("codes", [["10115", "80331"], [10115, 80331]])
def test_a_categorical_column_is_categories(codes):
    frame = pd.DataFrame({"postcode": pd.Categorical(codes * 6), "y": LABELS})
    frame.to_parquet("data.parquet")
    from_file = load_training(Path("data.parquet"), ReadOptions())
    for data in (from_file, rows_in_memory(frame[["postcode"]], LABELS, ReadOptions())):
        assert data.schema.columns[0].categories == ["10115", "80331"]


def test_in_parquet_only_null_is_missing():
    data = parquet(region=["NA", "EU", "", "null"] * 3, n=["1", "2.5"] * 6, y=["NA", "EU"] * 6)
    assert data.schema.columns[0].categories == ['""', "EU", "NA", "null"]
    assert data.x[:2].tolist() == [[2, 1], [1, 2.5]] and data.classes == ("EU", "NA")
    assert read_like(data, "region,n,y\nNA,1,NA").x.tolist() == [[2, 1]]
    assert parquet(doors=["2", "4", "5more"] * 4).schema.columns[0].kind == "category"
    with pytest.raises(InputError, match="line 2, column 'region': a value is missing"):
        parquet(ReadOptions(missing="refuse"), region=["NA", None] * 6)


def test_in_csv_the_message_names_a_way_to_keep_na():
    with pytest.raises(InputError, match="'NA' is a real value, --categorical v keeps it"):
        read(csv(["NA", "EU"]), missing="refuse")
    assert read(csv(["NA", "EU"]), categorical=["v"]).x[:2, 0].tolist() == [1, 0]
    assert read(csv(["NA", "EU"]), label="v", categorical=["v"]).classes == ("EU", "NA")
    data = read(csv(["NA", "EU", "AS"]), label="v", categorical=["v"], missing="drop")
    assert data.classes == ("AS", "EU")  # As released.


def test_na_of_pandas_is_missing_and_none_gets_a_warning():
    data = read("x,y\n1,a\n<NA>,b\n3,b\n4,<NA>", missing="drop")
    assert (data.classes, data.x.tolist()) == (("a", "b"), [[1], [3]])
    data = read("x,y\n1,a\n2,None\n3,b")
    assert len(data.classes) == 3 and "'None'" in data.warnings[0]


def test_a_folder_of_parts():
    Path("parts").mkdir()
    for k in range(12):
        part = pa.table({"v": [k + 0.5], "note": [None if k == 0 else "a"], "y": [LABELS[k]]})
        pq.write_table(part, f"parts/part.{k}.parquet")
    Path("parts/_SUCCESS").touch()
    Path("parts/.part.0.parquet.crc").write_text("crc")
    data = load_training(Path("parts"), ReadOptions(missing="mean"))
    assert data.x[:, 0].tolist() == [k + 0.5 for k in range(12)]
    pq.write_table(pa.table({"w": [1]}), "parts/part.12.parquet")
    with pytest.raises(InputError, match="other columns"):
        load_training(Path("parts"), ReadOptions())
    frame = pd.DataFrame({"v": 0.5, "y": LABELS})
    frame.to_parquet("by_label", partition_cols=["y"])
    assert load_training(Path("by_label"), ReadOptions()).y.tolist() == [0] * 6 + [1] * 6


def test_lists_of_numbers(monkeypatch):
    monkeypatch.setattr("krkgpu.tables.reading.parquet._BLOCK_VALUES", 20)
    lists, n = [[k / 2, -k / 4] for k in range(12)], [0.5] * 12
    data = parquet(v=lists, n=n)
    assert data.x[:, :2].tolist() == lists
    np.testing.assert_equal(load_test(Path("data.parquet"), ReadOptions(), data.schema).x, data.x)
    in_memory = rows_in_memory(pd.DataFrame({"v": lists, "n": n}), LABELS, ReadOptions())
    np.testing.assert_equal(in_memory.x, data.x)
    for name in ("v", "1"):
        assert parquet(ReadOptions(drop=[name]), v=lists, n=n).x.shape == (12, 1)
    assert parquet(ReadOptions(drop=["2"]), v=lists, n=n).x.tolist() == lists
    with pytest.raises(InputError, match=r"line 12, column 'v\[0\]': a value is missing"):
        parquet(ReadOptions(missing="refuse"), v=[*lists[:11], None])
    with pytest.raises(InputError, match="lists of unequal lengths"):
        parquet(v=[*lists[:11], [1.0]])


def test_dates_are_one_number():
    days = pd.date_range("2024-01-01", periods=12)
    for data in (
        parquet(v=days),
        parquet(v=days.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        parquet(v=[date(2024, 1, 1 + k) for k in range(12)]),
        read(csv(days.strftime("%Y-%m-%d").tolist())),
        read(csv(days.strftime("%Y-%m-%dT01:00:00+01:00").tolist())),
    ):
        assert data.x[:, 0].tolist() == [*range(19723, 19735)]
    assert read_like(data, "2024-03-01 12:00,0.5,left").x.tolist() == [[19783.5, 0.5]]
    with pytest.raises(InputError, match="'2024-02-30' stands in a column of dates"):
        read_like(data, "v,n,y\n2024-02-30,0.5,left")


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"])
def test_other_spellings_are_dates_or_else_categories(spelling):
    days = pd.date_range("2024-01-02", periods=12).strftime(spelling).tolist()
    assert read(csv(days)).x[:, 0].tolist() == [*range(19724, 19736)]
    assert len(read(csv(days), categorical=["v"]).schema.columns[0].categories) == 12


@pytest.mark.parametrize(
    ("texts", "decimal", "numbers"),
    [
        (["$1,037.72", "-$5.00", "($7.50)"], None, [1037.72, -5, -7.5]),
        (["46%", "3.5 %"], None, [46, 3.5]),
        (["1.037,72 €", "5,00\u00a0€"], ",", [1037.72, 5]),
        (["€1.037,72", "€12"], None, [1037.72, 12]),
        (["$1,037", "$12"], ".", [1037, 12]),
        (["1,037,000", "1,037"], None, [1_037_000, 1037]),
        (["₹1,03,700.50", "₹5"], None, [103_700.5, 5]),
    ],
)
def test_amounts(texts, decimal, numbers):
    content = csv(texts)
    data = read(content, decimal=decimal)
    assert data.x[: len(texts), 0].tolist() == numbers
    np.testing.assert_equal(read_like(data, content).x, data.x)
    target = read(content, decimal=decimal, label="v", regression=True)
    assert target.y[: len(texts)].tolist() == numbers


def test_amounts_that_are_ambiguous_or_mixed():
    for texts, cause in (
        (["$1,037", "$12"], "--decimal"),
        (["€1.037", "€12"], "--decimal"),
        (["$5", "€5"], "write them all alike"),
    ):
        with pytest.raises(InputError, match=cause):
            read(csv(texts))
    with pytest.raises(InputError, match=r"'€5' is not a number in \$"):
        read_like(read(csv(["$5", "$6"])), csv(["€5"]))
    with pytest.raises(InputError, match=r"save them with one decimal mark$"):
        read("v;n;y\n$1,253.98;0,5;a\n$2.50;1,5;b")
    assert "0.46%" in read_like(read(csv(["5%", "6%"])), csv(["0.05"])).warnings[0]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def test_the_first_visible_sheet_is_read():
    book = workbook([["x", "y"], [1, "a"], [2, "b"]])
    shown = book.create_sheet("Shown")
    for row in (["x", "y"], [7, "a"], [8, "b"]):
        shown.append(row)
    book.active, book["Sheet"].sheet_state = 1, "hidden"
    book.save("book.xlsx")
    assert load_training(Path("book.xlsx"), ReadOptions()).x.tolist() == [[7], [8]]
    assert load_training(
        Path("book.xlsx"), ReadOptions(), Rules(checks_workbooks=False)
    ).x.tolist() == [[1], [2]]


@pytest.mark.parametrize("options", [{"label": "y"}, {"label": "y", "missing": "mean"}, {}])
def test_formulas_without_values(options):
    rows = [["x", "y", "twice"], [1, "a", "=A2*2"], [2, "b", "=A3*2"], [3, "a", 6]]
    workbook(rows).save("book.xlsx")
    with pytest.raises(InputError, match=r"line 2, column 'twice' is a formula.*open the file"):
        load_training(Path("book.xlsx"), ReadOptions(**options))
    assert load_training(Path("book.xlsx"), ReadOptions(drop=["twice"])).x.shape == (3, 1)


def test_a_file_cut_off_in_its_last_label():
    whole = csv([1.5, 2.5])
    [warning] = read(whole[:-4]).warnings
    assert "line 13" in warning and "'sta'" in warning and "may be cut off" in warning
    with pytest.raises(InputError, match="may be cut off"):
        read_like(read(whole), whole[:-4])


def test_a_model_takes_the_new_kinds_and_warns_of_other_units(cli, no_plots, caplog):
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"T": random.uniform(1, 2, 40), "t": random.normal(size=40)})
    frame = frame.assign(day=pd.date_range("2024-01-01", periods=40), v=[[1, k] for k in range(40)])
    frame.assign(y=frame["T"] > 1.5).to_parquet("data.parquet")
    assert cli("run", "data.parquet", *SEARCH, "--out", "run").status == 0
    model, outcome = krkgpu.load("run"), cli("predict", "run", "data.parquet")
    scores = [float(line.split(",")[1]) for line in outcome.out.split()]
    np.testing.assert_allclose(model.decision_function(frame[["v", "t", "day", "T"]]), scores)
    assert "far" not in outcome.err

    frame.loc[:9, "T"] *= 100
    frame.assign(y=frame.t > 0).to_parquet("other.parquet")
    with caplog.at_level(logging.WARNING, "krkgpu"):
        logging.getLogger("krkgpu").addHandler(caplog.handler)
        model.predict(frame)
    from_python = caplog.text
    commands = [cli(command, "run", "other.parquet").err for command in ("predict", "evaluate")]
    for text in (from_python, *commands):
        assert "column 'T' is far outside" in text and "10 of 40 rows (25%)" in " ".join(
            text.split()
        )
