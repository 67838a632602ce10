"""A table as people save it reads like the clean one, unless it is ambiguous."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from krkgpu.support.errors import InputError
from krkgpu.tables.loading import load_test, load_training
from krkgpu.tables.options import ReadOptions

FRAME = pd.DataFrame(
    {
        "Größe": np.random.default_rng(0).normal(2, 1, 42).round(2),
        "town": ["Orléans", "Köln", "Besançon"] * 14,
        "day": pd.date_range("2024-01-03", periods=42, freq="5D"),
        "label": ["élevé", "bas"] * 21,
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
SAVED = {
    "title": ("Visits of 2024\n\n" + CLEAN).encode(),
    "title from a sheet": ("Visits of 2024,,,\n,,,\n" + CLEAN).encode(),
    "empty rows": CLEAN.replace("bas\n", "bas\n\n,,,\n", 3).encode(),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "totals": (CLEAN + "Total,,,\n").encode(),
    "closing stops": CLEAN.replace("bas\n", "bas.\n", 2).replace("Köln,", "Köln.,", 1).encode(),
    "full width": CLEAN.replace("\n2.", "\n\uff12\uff0e").replace("bas", "\uff42as", 1).encode(),
    "cp1252": CLEAN.encode("cp1252"),
    **{
        codes: FRAME.to_csv(index=False, date_format=codes).encode()
        for codes in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d %H:%M")
    },
}


def written(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def contents(data):
    columns = [(column.name, column.kind, column.categories) for column in data.schema.columns]
    return data.x.tolist(), data.y.tolist(), data.classes, columns


@pytest.mark.parametrize("how", SAVED)
def test_it_trains_and_tests_like_the_clean_file(how):
    clean_file, saved_file = written("clean.csv", CLEAN.encode()), written("saved.csv", SAVED[how])
    clean, saved = (load_training(path, ReadOptions()) for path in (clean_file, saved_file))
    assert contents(saved) == contents(clean)
    for path, schema in ((saved_file, clean.schema), (clean_file, saved.schema)):
        assert contents(load_test(path, ReadOptions(), schema)) == contents(clean)


def test_dates_with_no_day_above_twelve_need_a_format():
    days = [f"{1 + k % 12:02}/{1 + k % 5:02}/2024" for k in range(42)]
    path = written("days.csv", FRAME.assign(day=days).to_csv(index=False).encode())
    with pytest.raises(InputError, match=r"ambiguous date.*--date-format"):
        load_training(path, ReadOptions())
    for codes in ("%d/%m/%Y", "%m/%d/%Y"):
        expected = (pd.to_datetime(days, format=codes) - pd.Timestamp("1970")).days
        assert load_training(path, ReadOptions(date_format=codes)).x[:, 2].tolist() == [*expected]


def test_ages_may_be_classes_and_the_remedy_is_named():
    path = written("ages.csv", FRAME.assign(label=range(20, 62)).to_csv(index=False).encode())
    with pytest.raises(InputError, match=r"--regression.*--multiclass"):
        load_training(path, ReadOptions())


def test_the_line_that_settles_all_problems_has_regression():
    frame = FRAME.assign(label=range(20, 62), size=[*np.linspace(0, 1, 41), "big"])
    path = written("ages.csv", frame.to_csv(index=False).encode())
    with pytest.raises(InputError, match=r"To settle them, add:.*--regression"):
        load_training(path, ReadOptions(label="label"))


def test_a_column_named_target_that_is_not_the_last_needs_a_word():
    frame = FRAME.rename(columns={"label": "target"})[["target", "Größe", "town"]]
    path = written("first.csv", frame.to_csv(index=False).encode())
    with pytest.raises(InputError, match="named like a label"):
        load_training(path, ReadOptions())
    assert len(load_training(path, ReadOptions(label="town")).classes) == 3


def test_only_a_last_line_without_its_end_may_be_cut_off():
    text = "x,label\n" + "1.5,stayed\n2.5,left\n" * 9 + "3.5,stay"
    assert not load_training(written("whole.csv", f"{text}\n".encode()), ReadOptions()).warnings
    [warning] = load_training(written("cut.csv", text.encode()), ReadOptions()).warnings
    assert "cut off" in warning


def test_negative_amounts_as_accountants_write_them():
    path = written("owed.csv", b"owed,label\n(1.5),a\n2.5-,b\n3.5,a\n")
    assert load_training(path, ReadOptions()).x.tolist() == [[-1.5], [-2.5], [3.5]]


def test_a_category_called_total_is_no_line_of_totals():
    path = written("sexes.csv", b"sex,x,label\n" + b"Men,1.5,a\nTotal,2.5,b\n" * 3)
    assert len(load_training(path, ReadOptions()).y) == 6


def test_a_later_workbook_with_notes_first_and_dates_as_numbers():
    clean = load_training(written("clean.csv", CLEAN.encode()), ReadOptions())
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"Notes": ["By Ann"]}).to_excel(book, sheet_name="About", index=False)
        FRAME.assign(day=range(45294, 45504, 5)).to_excel(book, sheet_name="Visits", index=False)
    assert contents(load_test(Path("book.xlsx"), ReadOptions(), clean.schema)) == contents(clean)
