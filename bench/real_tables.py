"""`krkgpu run` with no options, beside two models that a careful person would build.

    python -m bench.real_tables FILE[:LABEL[:regression]]...

Each FILE is a CSV or an ARFF file, whose label is by default its last column. If NAME-unseen.csv
lies beside it, that has the rows on which all three are scored. Otherwise a fifth of the file is
set aside for that. The score is RMSE in a regression, AUC where one class has over 80% of the rows,
and else accuracy.

The careful pipeline is scikit-learn's. It has medians and a mark for gaps, z-scores, one-hot
categories pooled under five rows, TF-IDF for text, and a date as its time and weekday. It drops
IDs, and searches 24 cells on at most 12,000 rows. Boosting is HistGradientBoosting with its
defaults.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, metrics, pipeline, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer
from tabulate import tabulate

import krkgpu

MOST_CAREFUL_ROWS = 12_000


def read(path: Path) -> Any:
    if path.suffix == ".arff":
        text = path.read_text().replace("\t", " ")
        content = arff.loads(text)
        frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
        return pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    return pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig").dropna(how="all")


def prepared(train: Any, unseen: Any) -> tuple[Any, Any]:
    """Return both tables as the careful pipeline's features."""
    train, unseen = train.copy(), unseen.copy()
    parts = []
    for name in list(train):
        values = train[name].dropna()
        mostly_differ = values.nunique() > len(values) / 2
        if values.dtype.kind in "iufb":
            if not (values.dtype.kind == "i" and values.is_unique):
                imputer = impute.SimpleImputer(strategy="median", add_indicator=True)
                for frame in (train, unseen):
                    frame[name] = frame[name].astype(float)
                parts.append(
                    (pipeline.make_pipeline(imputer, preprocessing.StandardScaler()), [name])
                )
        elif values.str.match(r"\d{4}-\d\d-\d\d").all():
            for frame in (train, unseen):
                times = pd.to_datetime(frame[name], utc=True)
                frame[name], frame[f"{name} weekday"] = times.astype("int64"), times.dt.day_of_week
            parts.append((preprocessing.StandardScaler(), [name, f"{name} weekday"]))
        elif mostly_differ and values.str.split().str.len().mean() >= 3:
            for frame in (train, unseen):
                frame[name] = frame[name].fillna("")
            parts.append((TfidfVectorizer(), name))
        elif not mostly_differ:
            encoder = preprocessing.OneHotEncoder(
                min_frequency=5, handle_unknown="infrequent_if_exist"
            )
            parts.append((encoder, [name]))
    columns = compose.make_column_transformer(*parts, sparse_threshold=0.05)
    return columns.fit_transform(train), columns.transform(unseen)


def score(metric: str, truth: Any, labels: Any, scores: Any) -> float:
    if metric == "RMSE":
        return float(metrics.root_mean_squared_error(truth, labels))
    if metric == "AUC":
        return float(metrics.roc_auc_score(truth, scores))
    return float(np.mean(np.asarray(truth) == np.asarray(labels)))


def score_of(metric: str, model: Any, x: Any, truth: Any) -> float:
    scores = model.decision_function(x) if metric == "AUC" else None
    return score(metric, truth, model.predict(x), scores)


def rivals(metric: str, train: Any, y: Any, unseen: Any, truth: Any) -> list[float]:
    """Return the scores of the careful pipeline and of boosting."""
    x, unseen_x = prepared(train, unseen)
    grid = {"C": [0.1, 1, 10, 100], "gamma": 4.0 ** np.arange(-5, 1)}
    careful = krkgpu.GridSearchCV(svm.SVC(), grid, scoring="roc_auc" if metric == "AUC" else None)
    boosting = ensemble.HistGradientBoostingClassifier(random_state=0)
    if metric == "RMSE":
        careful = compose.TransformedTargetRegressor(
            krkgpu.GridSearchCV(svm.SVR(), grid), transformer=preprocessing.StandardScaler()
        )
        boosting = ensemble.HistGradientBoostingRegressor(random_state=0)
    careful.fit(x[:MOST_CAREFUL_ROWS], y[:MOST_CAREFUL_ROWS])
    found = [score_of(metric, careful, unseen_x, truth)]
    if hasattr(x, "toarray"):  # Boosting takes dense rows, so it gets the commonest features.
        commonest = np.argsort(-np.asarray((x != 0).sum(axis=0)).ravel())[:300]
        x, unseen_x = x[:, commonest].toarray(), unseen_x[:, commonest].toarray()
    return [*found, score_of(metric, boosting.fit(x, y), unseen_x, truth)]


def trial(argument: str, folder: Path) -> list[object]:
    name, label, kind = [*argument.split(":"), "", ""][:3]
    path = Path(name)
    train = read(path)
    label = label or train.columns[-1]
    if (beside := path.with_name(f"{path.stem}-unseen.csv")).exists():
        unseen = read(beside)
    else:
        unseen = train.sample(frac=0.2, random_state=0)
        train = train.drop(unseen.index).sample(frac=1, random_state=0)
    train, unseen = train.dropna(subset=label), unseen.dropna(subset=label)
    train.to_csv(folder / "train.csv", index=False)

    command = ["run", folder / "train.csv", "--label", label, "--out", folder / "out", "--force"]
    if kind:
        command.append("--regression")
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "krkgpu", *command], capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{name}: {done.stderr}")
    reported = json.loads((folder / "out" / "results.json").read_text())["runs"][0]["test"]

    y, truth = train.pop(label), unseen.pop(label)
    metric = "RMSE" if "rmse" in reported else "accuracy"
    if metric != "RMSE" and y.nunique() == 2 and y.value_counts(normalize=True).max() > 0.8:
        metric = "AUC"
    ours = score_of(metric, krkgpu.load(folder / "out"), unseen, truth)
    others = rivals(metric, train, y, unseen, truth)
    return [path.stem, len(train), metric, reported[metric.lower()], ours, *others, seconds]


def main(arguments: list[str]) -> None:
    rows = []
    for argument in arguments:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(trial(argument, Path(folder)))
        print(*rows[-1], file=sys.stderr)
    headers = ["Table", "Rows", "Score", "Reported", "Unseen", "Careful", "Boosting", "Seconds"]
    print(tabulate(rows, headers, "github", floatfmt=".4g"))


if __name__ == "__main__":
    main(sys.argv[1:])
