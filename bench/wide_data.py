"""Synthetic data with many features: python bench/wide_data.py FEATURES FILE"""

import sys

import numpy as np
from sklearn.datasets import make_classification

if __name__ == "__main__":
    features = int(sys.argv[1])
    x, y = make_classification(
        3750, features, n_informative=features // 5, flip_y=0.02, random_state=0
    )
    np.savetxt(sys.argv[2], np.column_stack([x, y]), fmt="%.8g", delimiter=",")
