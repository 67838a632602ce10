"""Problems with duplicates, tiny classes, constant columns, and extreme C and gamma."""

import numpy as np
from hypothesis import strategies as st

from krkgpu.svm.formulation import Regression
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, make_problem
from tests.support import rbf


@st.composite
def awkward_problems(draw, most_rows=700):
    random = np.random.RandomState(draw(st.integers(0, 10**6)))
    rows = draw(st.sampled_from([4, 5, 17, 63, 130, 257, most_rows]))
    x = random.normal(size=(rows, draw(st.sampled_from([1, 2, 5, 40]))))
    x *= draw(st.sampled_from([1e-3, 1.0, 1.0, 30.0]))
    if draw(st.booleans()):  # Duplicates, some of them with both labels.
        x = x[random.randint(max(2, rows // draw(st.sampled_from([2, 30]))), size=rows)]
    elif draw(st.booleans()):  # Just a few, which make a large face singular.
        x[: rows // 20] = x[rows // 2 :][: rows // 20]
    if draw(st.booleans()):
        x[:, -1] = 7.0
    merit = x[:, 0] / (x[:, 0].std() + 1e-9) + draw(st.sampled_from([0, 0.5, 9])) * random.normal(
        size=rows
    )
    y = merit > np.quantile(merit, draw(st.sampled_from([0.5, 0.9, 1.0])))
    y[:4] = True, True, False, False
    weights = draw(st.sampled_from([(1.0, 1.0), (0.6, 9.0)]))
    held_out = [np.arange(rows) % 2 == k for k in range(2)]
    return make_problem(x, y.astype(int), 2, [(~held, held) for held in held_out], 1e-3, weights)


awkward_cells = st.builds(
    lambda cs, gamma: [rbf(2.0**c, 2.0**gamma) for c in cs],
    st.lists(st.integers(-20, 20), min_size=1, max_size=4, unique=True),
    st.integers(-25, 12),
)

dot_product_cells = st.builds(
    lambda cs, kernel: [Cell(2.0**c, kernel) for c in cs],
    st.lists(st.integers(-10, 12), min_size=1, max_size=4, unique=True),
    st.builds(
        Kernel.of,
        st.sampled_from(["linear", "poly"]),
        st.sampled_from([0.01, 0.3, 1.0]),
        st.integers(1, 4),
        st.sampled_from([0.0, 1.0]),
    ),
)


@st.composite
def awkward_regressions(draw, most_rows=300):
    """The same rows, with a target that may be noisy, far from 0, or tied."""
    problem = draw(awkward_problems(most_rows))
    x, random = problem.x, np.random.RandomState(draw(st.integers(0, 99)))
    y = np.sin(x[:, 0] / (x[:, 0].std() + 1e-9))
    y = y + draw(st.sampled_from([0, 0.3, 9])) * random.normal(size=len(y))
    y = y.round(draw(st.sampled_from([0, 9]))) + draw(st.sampled_from([0, 1000]))
    weights = draw(st.sampled_from([None, np.arange(2.0, len(y) + 2) % 7]))
    splits = [(fold.train, fold.held_out) for fold in problem.folds]
    formulation = Regression(draw(st.sampled_from([0.0, 0.01, 0.1, 2.0])))
    return make_problem(x, y, formulation, splits, 1e-3, row_weights=weights)
