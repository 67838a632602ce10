"""--class-weight LABEL=WEIGHT."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import krkgpu
from krkgpu.benchmarking.splits.class_weights import resolved_class_weight
from krkgpu.cli.suite_file import read_suite_file
from tests.support import stored

pytestmark = pytest.mark.usefixtures("no_plots")
RUN = ["run", "rows.csv", "--backend", "batch-cpu", "--C", 1, "--gamma", 0.5, "--scale", "none"]


@pytest.fixture
def rows():
    random = np.random.RandomState(0)
    x = pd.DataFrame(random.normal(size=(150, 2)), columns=["a", "b"])
    y = np.where(x.a + random.normal(size=150) > 0.8, "yes", "no")
    x.assign(churn=y).to_csv("rows.csv", index=False)
    return x, y


@pytest.mark.parametrize(
    ("text", "classes", "expected"),
    [
        ("YES = 3, no=1,", ["no", "yes"], {"yes": 3}),
        ("+1=2,-1.0=.5", ["-1", "1"], {"-1": 0.5, "1": 2}),
        ("<=50,000=2,>50,000=3", ["<=50,000", ">50,000"], {"<=50,000": 2, ">50,000": 3}),
        ("x=1,y=2", ["x=1,y", "z"], {"x=1,y": 2}),
        ("a=2,b=3", ["a", "a,b", "b"], {"a": 2, "b": 3}),
        ("no=1", ["no", "yes"], None),
    ],
)
def test_spellings(text, classes, expected):
    assert resolved_class_weight(text, classes) == expected


def test_the_model_is_that_of_scikit_learn_however_it_is_asked_for(cli, rows):
    x, y = rows
    weights = ["--class-weight", "Yes=5", "--class-weight", "no=0.5"]
    assert cli(*RUN, *weights, "--train-size", "all", "--out", "command").status == 0
    assert stored("command")["settings"]["class_weight"] == {"no": 0.5, "yes": 5}
    expected = SVC(gamma=0.5, class_weight={"yes": 5, "no": 0.5}).fit(x, y).decision_function(x)
    assert krkgpu.load("command").decision_function(x) == pytest.approx(expected, abs=0.01)

    options = {"log2_c": [0], "log2_gamma": [-1], "scale": "none", "train_size": "all"}
    krkgpu.benchmark(
        (x, y), backends=["sklearn"], class_weight={"yes": 5, "no": 0.5}, out="python", **options
    )
    assert cli("compare", "command", "python").status == 0
    other = ["--class-weight", "yes=4", "--train-size", "all", "--out", "command", "--resume"]
    assert "(stored: no=0.5, yes=5; now: yes=4)" in cli(*RUN, *other).refusal()


@pytest.mark.parametrize("value", ['"yes=5,no=2"', '["yes=5", "no=2"]', "{ yes = 5, no = 2 }"])
def test_in_a_suite(value):
    Path("suite.toml").write_text(f"[[workload]]\nclass-weight = {value}\n")
    [workload] = read_suite_file(Path("suite.toml"), quick=False)
    assert workload.settings(False).class_weight == "yes=5,no=2"


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["maybe=2"], "no class 'maybe' for --class-weight; the classes are no, yes"),
        (["yes=0"], "of 'yes' must be a number from"),
        (["yes=nan"], "of 'yes' must be a number from"),
        (["yes=2,5"], "'5' in --class-weight is not LABEL=WEIGHT"),
        (["yes=2,YES=3"], "names the class 'yes' twice"),
        (["heavy"], "balanced, none or LABEL=WEIGHT"),
        (["yes=2", "--class-weight", "balanced"], "not both"),
        (["yes=2", "--regression"], "is for classes"),
    ],
)
def test_bad_weights_are_refused(cli, rows, options, problem):
    assert problem in cli(*RUN, "--class-weight", *options).refusal()
