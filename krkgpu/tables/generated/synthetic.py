"""Generated data that is unlike KRK, for the suite and the benchmarks."""

from typing import Any

import numpy as np

from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.sparse import Rows, compressed, squared_norms


def generated(name: str, rows: int, features: int, seed: int = 0) -> tuple[Any, Any]:
    """Return rows and boolean labels. Features are standard normal, but for `onehot` and `wide`."""
    random = np.random.RandomState(seed)
    x = random.normal(size=(rows, features))
    coin = random.rand(rows)
    match name:
        case "noise":
            return x, coin < 0.5
        case "xor":
            return x, (x[:, 0] * x[:, 1] > 0) ^ (coin < 0.2)
        case "linear":
            return x, x[:, :10].sum(axis=1) + random.normal(size=rows) > 0
        case "checkers":
            return x, np.sin(2 * x).prod(axis=1) > 0
        case "easy":
            x[coin < 0.5, :10] += 1.5
            return x, coin < 0.5
        case "onehot":  # Each of `features` columns is one of four codes.
            codes = random.randint(4, size=(rows, features))
            x = np.eye(4)[codes].reshape(rows, -1)
            return x, (codes[:, :2].sum(axis=1) > 3) ^ (coin < 0.25)
        case "wide":
            from sklearn.datasets import make_classification

            x, y = make_classification(
                rows, features, n_informative=features // 5, flip_y=0.02, random_state=seed
            )
            return x, y == 1
    raise ValueError(f"there is no data set {name}")


def friedman(rows: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Return Friedman's first regression problem (Annals of Statistics 19, 1991).

    Five of its ten features give the target, with standard normal noise.
    """
    random = np.random.RandomState(seed)
    x = random.rand(rows, 10)
    curved = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2
    return x, curved + 10 * x[:, 3] + 5 * x[:, 4] + random.normal(size=rows)


def text_like(rows: int, words: int, length: int, seed: int = 0) -> tuple[Rows, Ints]:
    """Return documents of `length` different words, as weights of unit length, and their topics.

    Words follow Zipf's law. Each of the two topics has a share of them that it uses three times as
    often, and one label in twenty is wrong.
    """
    random = np.random.RandomState(seed)
    topics = random.randint(2, size=rows)
    ranks = np.arange(words)
    shares = [np.where(ranks % 4 == topic, 3.0, 1.0) / (ranks + 10) for topic in range(2)]
    ends = [np.cumsum(share) / share.sum() for share in shares]
    documents = []
    for topic in topics:
        drawn = np.searchsorted(ends[topic], random.rand(3 * length)).clip(max=words - 1)
        documents.append(list(dict.fromkeys(drawn.tolist()))[:length])
    indices = np.concatenate(documents)
    lengths = [len(document) for document in documents]
    # Rare words count more.
    weights = np.log(indices + 10.0) * random.uniform(0.5, 1.5, len(indices))
    starts = np.cumsum([0, *lengths])
    x = compressed((weights, indices.astype(np.int32), starts.astype(np.int32)), (rows, words))
    x.data /= np.repeat(np.sqrt(squared_norms(x)), lengths)
    return x, topics ^ (random.rand(rows) < 0.05)
