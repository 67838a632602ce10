"""Rows that are mostly zeros, from the file to the saved model."""

import pickle
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import krkgpu
from krkgpu.benchmarking.results import DataSummary
from krkgpu.support.errors import InputError
from krkgpu.support.sparse import dense, is_sparse
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, make_problem
from krkgpu.tables.encoding.expansion import Labels
from krkgpu.tables.encoding.inputs import fit_encoding
from krkgpu.tables.export import rows_text
from krkgpu.tables.generated.synthetic import text_like
from tests.support import assert_certified, backend, fit_all, rbf, shared, split_of, stored
from tests.tables.test_files import read

X, Y = text_like(300, 2000, 12)
GRID = ["--log2c=0,6,3", "--log2g=-2,0,2", "--no-refine"]
CELLS = [rbf(1.0, 0.5), rbf(64.0, 0.5), rbf(8.0, 30.0), Cell(4.0, Kernel(1.0, "linear"))]
CELLS += [Cell(4.0, Kernel(0.5, "poly", 2, 1.0))]


def awkward_problem(classes):
    """With empty rows, duplicates, and rows that differ by little beside their size."""
    x = X.toarray()
    x[:3], x[3:6], x[6:9] = 0, x[9:12], x[12:15] * (1 + 1e-5)
    held_out = np.arange(300) % 3 == 0
    y = Y + (np.arange(300) % 4 == 0) * (classes - 2)
    return make_problem(csr_array(x), y, classes, [(~held_out, held_out)], 1e-3)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["batch-cpu", "batch-gpu", "sklearn", "cuml", "sklearn.svm:SVC"])
def test_every_backend_scores_sparse_rows_as_it_does_dense_ones(fake_cupy, name, classes):
    problem, solver = awkward_problem(classes), backend(name)
    fits = [part.on_host() for part in fit_all(solver, problem, CELLS)]
    plain = replace(problem, x=problem.x.toarray())
    if name.startswith("batch"):
        assert_certified(problem, fits)
        assert_certified(plain, fits)
    expected = fit_all(backend("batch-cpu"), plain, CELLS)
    ours, theirs = (
        {cell: s for part in each for cell, s in zip(part.cells, part.scores, strict=True)}
        for each in (fits, expected)
    )
    for cell in CELLS:
        assert ours[cell] == pytest.approx(theirs[cell], abs=0.01)
    refit, new = solver.open(problem).refit(CELLS[0]), text_like(20, 2000, 12, seed=1)[0]
    exact = replace(refit.svm, vectors=refit.svm.vectors.toarray()).scores(new.toarray())
    assert getattr(s := refit.score(new), "get", lambda: s)() == pytest.approx(exact, abs=1e-9)
    if name == "cuml":
        assert {fit["kind"].__name__ for fit in sys.modules["cuml.svm"].fits} == {"csr_matrix"}


def test_the_bits_depend_on_neither_threads_nor_memory():
    problem = awkward_problem(2)
    first, second = (
        sorted(
            part.coefficients.tobytes()
            for part in fit_all(backend("batch-cpu", *how), problem, CELLS)
        )
        for how in ((1, 1_800_000), (2, None))
    )
    assert first == second


def test_density_decides_and_never_the_format():
    values = np.column_stack([X.toarray()[:, :400], Y])
    used = csr_array(values[:, :-1] + np.eye(300, 400, 100))
    as_csv = "\n".join(
        ",".join(map(repr, row)) for row in np.column_stack([used.toarray(), Y]).tolist()
    )
    heading = "@relation r\n" + "".join(f"@attribute w{k} numeric\n" for k in range(400))
    rows = (
        "{" + ",".join([*(f"{k} {v!r}" for k, v in enumerate(row) if v), f"400 {y}"]) + "}\n"
        for row, y in zip(used.toarray().tolist(), Y, strict=True)
    )
    as_arff = heading + "@attribute y {0,1}\n@data\n" + "".join(rows)
    for text in (rows_text(used, Y, [0, 1]), as_csv, as_arff):
        data = read(text)
        assert is_sparse(data.x) and (data.x != used).nnz == 0 and data.y.tolist() == Y.tolist()
    assert DataSummary.of(data) == DataSummary.of(replace(data, x=dense(data.x)))
    assert not is_sparse(read(rows_text(used.toarray() + 1, Y, [0, 1])).x)


@pytest.mark.parametrize("method", ["zscore", "minmax", "none"])
def test_scaling_keeps_the_zeros_and_the_distances_of_dense_rows(method):
    x = X.toarray()[:60, :300]
    x[:, 5], x[3, 7], x[55, 0] = 0.1, np.nan, np.nan
    schema = read(rows_text(np.ones((2, 300)), np.array([0, 1]), [0, 1]), missing="mean").schema
    labels = Labels(Y[:50], 2, np.arange(50))
    ours, theirs = (
        fit_encoding(form(x[:50]), schema, "raw", method, None, labels)[0].apply(form(x))
        for form in (csr_array, np.array)
    )
    assert ours.nnz == np.count_nonzero(x)
    assert np.diff(ours.toarray(), axis=0) == pytest.approx(np.diff(theirs, axis=0), abs=1e-9)
    centred, _ = fit_encoding(csr_array(x[:50]), schema, "raw", "zscore", "--kernel poly", labels)
    assert not is_sparse(centred.apply(csr_array(x)))


def test_hashed_indices_from_the_file_to_the_model(cli, no_plots):
    places = np.sort(np.random.RandomState(0).choice(2**20, 2000, replace=False)) * 2**11
    places[-1] = 2**31 - 1
    x = csr_array((X.data, places[X.indices], X.indptr), (300, 2**31))
    Path("hashed").write_text(rows_text(x, Y, [0, 1]) + f"1 {2**31}:0.5\n", "utf-8")
    outcome = cli("bench", "hashed", *GRID, "--certify", "--out", "out")
    assert outcome.status == 0 and stored("out")["parity"]["passed"], outcome
    assert "--scale none" in cli("run", "hashed", "--kernel", "poly", "--scale", "zscore").refusal()
    scores = [float(line.split(",")[1]) for line in cli("predict", "out", "hashed").out.split()]
    model = pickle.loads(pickle.dumps(krkgpu.load("out")))
    assert model.decision_function(x) == pytest.approx(scores[:300], abs=1e-12)
    with pytest.raises(InputError, match="2,147,483,648 features"):
        model.predict(X)
    auc = stored("out")["runs"][1]["test"]["auc"]
    assert f"{auc:.2f}"[:3] in cli("evaluate", "out").words and cli("export", "out").status == 0
    assert Path("out/model.npz").stat().st_size < 10**6


def test_scipys_rows_stay_sparse_in_the_searches():
    grid = {"C": [1, 30], "gamma": ["scale", 0.5]}
    ours, theirs = (each(SVC(), grid).fit(X, Y) for each in (krkgpu.GridSearchCV, GridSearchCV))
    assert ours.accelerated_.all() and ours.best_score_ > 0.6
    scores = [each.cv_results_["mean_test_score"] for each in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.004)
    search = krkgpu.SVCSearchCV(**grid).fit(X, Y)
    assert is_sparse(search.best_estimator_.support_vectors_)
    assert search.decision_function(X) == pytest.approx(search.decision_function(X.toarray()))
    found = krkgpu.benchmark(
        (X, Y), backends=["batch-cpu"], log2_c=[3], log2_gamma=[-1], scale="none"
    )
    assert found["runs"][0]["test"]["accuracy"] > 0.6


def test_reuters_is_held_sparse_under_its_released_hash():
    data = read(shared("data/reuters.tst").read_bytes())
    assert is_sparse(split_of(data, 500).problem.x) and data.x.shape == (3299, 8315)
    assert DataSummary.of(data).sha256.startswith("b2d74592ed4f8fef")
