"""A column of text that holds each different text once, against a plain list."""

from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from krkgpu.tables.texts import Texts, texts_of
from krkgpu.tables.values import cleaned


def assert_holds(texts, rows):
    assert texts.per_row(str, object).tolist() == rows
    assert list(texts.counts().items()) == list(Counter(rows).items())
    assert [texts.first_row_with(text) for text in rows] == [rows.index(text) for text in rows]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["a", " a", "'a'", "b", ""])), st.integers(0, 3))
def test_it_stays_in_the_order_of_its_rows(rows, start):
    texts = Texts.of(rows)
    assert_holds(texts, rows)
    assert_holds(texts[start:], rows[start:])
    assert_holds(texts.clean, [cleaned(text) for text in rows])


def test_numbers_that_are_spelt_alike_are_one_text():
    numbers = np.array([0.3, np.nan, 2, 0.1 + 0.2, np.nan])
    assert_holds(texts_of(numbers), ["0.3", "nan", "2", "0.3", "nan"])
