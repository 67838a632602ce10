"""Files that are read in blocks, and Parquet and Excel."""

import gzip
import logging
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from krkgpu.support import limits
from krkgpu.support.errors import InputError
from krkgpu.tables.loading import load_training
from krkgpu.tables.options import ReadOptions
from krkgpu.tables.reading import blocks, delimited, lines
from tests.support import shared
from tests.tables.test_files import ARFF, file, read, read_like, unlabelled

RANDOM = np.random.RandomState(0)
FRAME = pd.DataFrame(
    {
        "size": RANDOM.normal(size=120) * 10.0 ** RANDOM.randint(-30, 30, 120),
        "count": RANDOM.randint(9, size=120),
        "colour": RANDOM.choice(["red", "green, light", "blue"], 120),
        "kind": RANDOM.choice(["+1", "-1"], 120),
    }
)
TEXT = FRAME.to_csv(index=False)


def in_blocks(monkeypatch, size=300):
    monkeypatch.setattr(lines, "SAMPLE_SIZE", 1)
    monkeypatch.setattr(lines, "BLOCK_SIZE", size)


def outcome(reader):
    try:
        data = reader()
    except InputError as error:
        return str(error).partition(" in all")[0]
    return repr(((data.x + 0.0).tolist(), data.y.tolist(), data.schema, data.warnings))


def test_the_bulk_goes_through_pandas_and_keeps_every_bit(monkeypatch):
    in_blocks(monkeypatch)
    monkeypatch.delattr(delimited._BlockReader, "_irregular_block")
    data = read(TEXT + "\n\n" + TEXT.partition("\n")[2])
    assert data.x[:, 0].tolist() == FRAME["size"].tolist() * 2 and data.classes == ("-1", "+1")


FAULTS = [
    "",
    ",,,",
    "1,2",
    "1,2,red",
    "1,2,red,+1,9",
    "1,2,red,+1,",
    ",2,red,+1",
    "1,2,,+1",
    "1,2,red,",
    "NA,2,red,-1",
    "nUll,2,red,-1",
    "oops,2,red,+1",
    "1,True,red,+1",
    "1,inf,red,+1",
    "1_0,2,red,1",
    '1,2,"two\nlines",+1',
    '1,2,"open,+1',
    ' 1 , 2 , "red", +1',
    "'3',\u22122,red,-1",
    '1,2,5" nail,1',
]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_blocks_give_what_the_whole_file_gives(delimiter):
    training = read(TEXT)

    @settings(max_examples=50)
    @given(
        st.lists(st.tuples(st.integers(60, 121), st.sampled_from(FAULTS)), max_size=2),
        st.sampled_from([1, 300, 9999]),
        st.sampled_from(["refuse", "mean"]),
    )
    def check(faults, size, missing):
        rows = TEXT.splitlines()
        for place, fault in faults:
            rows.insert(place, fault)
        text = "\n".join(rows).replace(",", delimiter)
        whole = outcome(lambda: read(text, missing=missing))
        with pytest.MonkeyPatch.context() as monkeypatch:
            in_blocks(monkeypatch, size)
            assert outcome(lambda: read(text, missing=missing)) == whole
            if whole.startswith("(") and missing == "mean":
                rows = unlabelled(training, text, missing=missing)
                monkeypatch.undo()
                np.testing.assert_equal(rows, unlabelled(training, text, missing=missing))

    check()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("phoneme.csv", {}),
        ("mammography.csv", {}),
        ("ecoli.data", {"drop": ["1"]}),
        ("Heart.csv", {"missing": "mean"}),
        ("dry-bean-excel.csv", {"missing": "mean"}),
        ("credit.a.arff", {"missing": "drop"}),
        ("german.numer", {}),
        ("krk-forms/pmlb-krkopt.tsv.gz", {"header": True}),
    ],
)
def test_public_files_in_blocks(monkeypatch, name, options):
    def reader():
        return load_training(shared(f"data/{name}"), ReadOptions(**options))

    whole = outcome(reader)
    in_blocks(monkeypatch, 5000)
    monkeypatch.setattr(lines, "SAMPLE_SIZE", 9999)
    assert whole.startswith("(") and outcome(reader) == whole


def test_pandas_alone_makes_the_values(monkeypatch):
    """What pandas is made to misread shows in the first block, and in every kind of later one."""
    in_blocks(monkeypatch)
    read_csv = pd.read_csv
    monkeypatch.setattr(
        pd, "read_csv", lambda *args, **options: read_csv(*args, **options).replace("red", "pink")
    )
    data = read(TEXT + ",,,\n1,2,red,+1\noops,2,red,-1\n", drop=["size"])
    assert data.schema.columns[1].categories == ["blue", "green, light", "pink"]


def test_decimal_commas_in_blocks(monkeypatch):
    in_blocks(monkeypatch)
    text = FRAME.to_csv(index=False, sep=";", decimal=",")
    assert read(text, decimal=",").x[:, 0].tolist() == FRAME["size"].tolist()
    assert read(text + "1.234;1;red;+1").x[-1, 0] == 1234
    with pytest.raises(InputError, match=r"line 122, column 'size': '1\.23'"):
        read(text + "1.23;1;red;+1", decimal=",")


@pytest.mark.parametrize("last_row", ["1.5,7,0", "1.5,7,0,,"])
def test_a_column_whose_first_value_comes_late_is_not_lost(monkeypatch, last_row):
    in_blocks(monkeypatch)
    data = read("".join(f"{k}.5,,{k % 2}\n" for k in range(99)) + last_row, missing="mean")
    assert data.x.shape == (100, 2) and data.x[-1, 1] == 7


@pytest.mark.parametrize(
    ("start", "rows"), [("", "1,a\n2,b\n"), ("", "1 1:1\n0 1:2\n"), (ARFF, "1,2,a\n3,4,b\n")]
)
def test_the_limit_on_rows_is_met_while_reading(monkeypatch, caplog, start, rows):
    in_blocks(monkeypatch)
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    monkeypatch.setattr(blocks, "FIRST_REPORT_SECONDS", 0)
    caplog.set_level(logging.INFO, "krkgpu")
    cut_short = gzip.compress((start + rows * 500_000).encode())[:-20]
    with pytest.raises(InputError, match=r"at least 1,0\d\d rows, and the limit is 1,000"):
        read(cut_short, encoding="utf-8")
    assert "rows so far" in caplog.text


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_excel])
def test_parquet_and_excel_give_the_rows_of_the_csv(tmp_path, monkeypatch, write):
    monkeypatch.setattr("krkgpu.tables.reading.parquet._BLOCK_VALUES", 200)
    frame = FRAME.assign(size=FRAME["size"].rank() / 8 % 3, ripe=FRAME["count"] > 4)
    frame.loc[3, ["size", "colour"]] = None
    write(frame, tmp_path / "data.xlsx", index=False)
    content, options = (tmp_path / "data.xlsx").read_bytes(), {"missing": "mean", "label": "kind"}
    plain = read(frame.to_csv(index=False), **options)
    assert outcome(lambda: read(content, **options)) == outcome(lambda: plain)
    np.testing.assert_equal(read_like(plain, content).x, plain.x)
    for module in ("pyarrow.parquet", "openpyxl"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install .*\[formats\]"):
        read(content)


def test_a_workbook_with_a_title_and_two_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME[:30].to_excel(book, sheet_name="May", index=False)
        FRAME.to_excel(book, sheet_name="June", index=False, startrow=2, startcol=1)
        book.sheets["June"]["A1"] = "Fruit"
    content = file((tmp_path / "book.xlsx").read_bytes()).read_bytes()
    assert len(read(content).y) == 30 and "May, June" in read(content).warnings[0]
    assert read(content, sheet="June").x.shape == (120, 3)
    assert read(content, sheet="June", skip_rows=2).x.shape == (120, 3)
