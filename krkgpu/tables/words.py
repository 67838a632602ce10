"""Free text: which words a column has, and how often each row has them."""

from typing import Any

import numpy as np

from krkgpu.support.sparse import Rows, compressed
from krkgpu.tables.texts import Texts

_MOST_WORDS = 100_000


def word_counter(**options: Any) -> Any:
    """Return scikit-learn's. Its words are runs of two letters or digits or more, in lower case."""
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(**options)


def words_in(texts: Texts) -> list[str]:
    """Return the words in order, or none if no two rows share one."""
    counter = word_counter(binary=True)
    try:
        occurs = counter.fit_transform(texts.distinct)
    except ValueError:  # There is no word at all.
        return []
    rows = occurs.T @ np.bincount(texts.codes)
    if rows.max() < 2:
        return []
    commonest = np.sort(np.argsort(-rows, kind="stable")[:_MOST_WORDS])
    return list(counter.get_feature_names_out()[commonest])


def word_counts(texts: Texts, words: list[str]) -> Rows:
    return compressed(word_counter(vocabulary=words).transform(texts.distinct)[texts.codes])
