"""Generated data that is unlike KRK: python -m bench.datasets NAME ROWS FEATURES FILE"""

import sys
from typing import Any

import numpy as np
from sklearn.datasets import make_classification


def generated(name: str, rows: int, features: int, seed: int = 0) -> tuple[Any, Any]:
    """Return rows and boolean labels. Features are standard normal, but for `onehot` and `wide`."""
    random = np.random.RandomState(seed)
    x, coin = random.normal(size=(rows, features)), random.rand(rows)
    match name:
        case "noise":
            return x, coin < 0.5
        case "xor":
            return x, (x[:, 0] * x[:, 1] > 0) ^ (coin < 0.2)
        case "linear":
            return x, x[:, :10].sum(axis=1) + random.normal(size=rows) > 0
        case "easy":
            x[coin < 0.5, :10] += 1.5
            return x, coin < 0.5
        case "onehot":  # Each of `features` columns is one of four codes.
            codes = random.randint(4, size=(rows, features))
            x = np.eye(4)[codes].reshape(rows, -1)
            return x, (codes[:, :2].sum(axis=1) > 3) ^ (coin < 0.25)
        case "wide":
            x, y = make_classification(
                rows, features, n_informative=features // 5, flip_y=0.02, random_state=seed
            )
            return x, y == 1
    raise ValueError(f"there is no data set {name}")


if __name__ == "__main__":
    table = np.column_stack(generated(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
    np.savetxt(sys.argv[4], table, fmt="%.8g", delimiter=",")
