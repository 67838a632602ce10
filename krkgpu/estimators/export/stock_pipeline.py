"""A saved model as a pipeline of stock classes, from a file's columns to its predictions."""

from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OrdinalEncoder, StandardScaler

from krkgpu.estimators.export import layout
from krkgpu.estimators.export import stock_reading as reading
from krkgpu.estimators.export.stock_reading import Steps, call, step
from krkgpu.estimators.saved import GAPS_TO_PANDAS, pipeline_of
from krkgpu.support.arrays import Floats, Ints
from krkgpu.support.errors import InputError
from krkgpu.svm.calibration import Calibration
from krkgpu.tables.columns import CHESS_FILE, NUMBER, TIME, Schema
from krkgpu.tables.encoding import expansion
from krkgpu.tables.encoding.expansion import Features
from krkgpu.tables.encoding.inputs import TF_IDF, DenseEncoding, SparseEncoding
from krkgpu.tables.model import Model

_MOST_SPARSE_FEATURES = 10**7  # The stock scalers hold a number for each.


def stock_pipeline(model: Model) -> Pipeline:
    if isinstance(model.encoding, DenseEncoding):
        columns = _dense_steps(model.schema, model.encoding)
    else:
        columns = _sparse_steps(model.schema, model.encoding)
    svm = pipeline_of(model)[-1].to_sklearn()
    if calibration := vars(svm).pop("calibration_", None):
        # No stock classifier labels by its votes and also has such probabilities, so the SVC gets
        # this one method from a pipeline.
        svm.predict_proba = _probabilities(svm, Calibration(**calibration)).transform
    return Pipeline([("columns", make_pipeline(*columns)), ("svm", svm)])


def _probabilities(svc: Any, calibration: Calibration) -> Any:
    slopes, intercepts = calibration.of_every_class()
    steps = [step(svc.decision_function), call("reshape", -1, len(calibration.slopes))]
    steps += [_times(slopes), _plus(intercepts), step(expit), Normalizer("l1")]
    return make_pipeline(*steps)


def _times(factors: Any) -> Any:
    return step(partial(np.multiply, factors))


def _plus(terms: Any) -> Any:
    return step(partial(np.add, terms))


def _columns(places: Any) -> Any:
    return step(itemgetter((slice(None), places)))


def _rows_of(table: Any) -> Any:
    return step(partial(np.take, table, axis=0))


def _side_by_side(branches: list[Steps]) -> Any:
    return make_union(*(make_pipeline(*steps) for steps in branches))


def _in_order(branches: list[tuple[Ints, Steps]]) -> Steps:
    """Join branches, each of which gives the features that stand beside it."""
    branches = [branch for branch in branches if len(branch[0])]
    features = np.concatenate([own for own, _ in branches])
    return [_side_by_side([steps for _, steps in branches]), _columns(np.argsort(features))]


def _imputer(means: Floats) -> Any:
    return SimpleImputer().fit(means[None])


def _scaler(centre: Floats | None, spread: Floats) -> Any:
    scaler = StandardScaler(with_mean=centre is not None).fit(np.zeros((1, len(spread))))
    scaler.mean_, scaler.scale_ = centre, spread
    return scaler


def _sparse_steps(schema: Schema, encoding: SparseEncoding) -> Steps:
    if encoding.count > _MOST_SPARSE_FEATURES:
        raise InputError(
            f"{encoding.count:,} features are too many for this format; use --to libsvm"
        )
    steps = [step(csr_matrix, dtype=float)]
    if not layout.takes_a_matrix(schema):
        steps = [
            *reading.frame_steps(schema),
            *reading.numbers(schema, [*range(encoding.count)]),
            *steps,
        ]
    elif schema.dropped:
        steps.append(_columns(layout.positions_of(schema)))
    means, factors = layout.spelt_out(encoding)
    if encoding.method == TF_IDF:
        scaler = TfidfTransformer(sublinear_tf=True)
        scaler.idf_ = factors
    else:
        with np.errstate(divide="ignore"):
            scaler = _scaler(None, 1 / factors)
    # By way of coordinates, the indices get the 32 bits that SVC needs.
    return [*steps, _imputer(means), scaler, call("tocoo"), call("tocsr")]


def _dense_steps(schema: Schema, encoding: DenseEncoding) -> Steps:
    branches = []
    if encoding.features.count:
        branches.append(_feature_steps(schema, encoding.features) + _scaling_steps(encoding))
    with_words = [k for k, column in enumerate(schema.columns) if column.words]
    for k, text in zip(with_words, encoding.texts, strict=True):
        vectoriser = TfidfVectorizer(vocabulary=schema.columns[k].words, sublinear_tf=True)
        _, vectoriser.idf_ = layout.spelt_out(text)
        branches.append([*reading.series(schema, k), vectoriser])
    return [*reading.frame_steps(schema), _side_by_side(branches)]


def _feature_steps(schema: Schema, features: Features) -> Steps:
    numbers = layout.numbers_of(schema, features)
    of_numbers = _side_by_side(
        [[_columns(slice(None))], [_columns(numbers.marked), step(np.isnan)]]
    )
    branches = [
        (
            np.append(numbers.values, numbers.marks),
            [*reading.numbers(schema, numbers.columns.tolist()), of_numbers],
        )
    ]
    for k, column in enumerate(schema.columns):
        own = np.flatnonzero(features.source == k)
        if column.kind == TIME:
            parts = _side_by_side([_part_of_a_date(features, j) for j in own.tolist()])
            branches.append((own, [*reading.days(schema, k), parts]))
        elif column.kind != NUMBER and len(own):
            branches.append((own, _lookup_steps(schema, features, k)))
    steps = [*_in_order(branches), _imputer(features.means)]
    if features.distances:
        each = np.eye(len(features.source))
        differences = each[expansion.FIRST_PIECE] - each[expansion.SECOND_PIECE]
        steps.append(
            _side_by_side([[_columns(slice(None))], [call("dot", differences.T), step(np.abs)]])
        )
    return steps


def _part_of_a_date(features: Features, j: int) -> Steps:
    code = features.code[j]
    if code == expansion.VALUE:
        return [_columns(slice(None))]
    if code == expansion.IS_GAP:
        return [step(np.isnan)]
    if j in features.lookups:
        days, means = features.lookups[j]
        return [step(np.floor), _places_among(days), _rows_of(np.append(means, np.nan))]
    cycle = next(cycle for cycle in expansion.PERIODS if code in cycle)
    steps = [] if cycle == expansion.HOUR else [step(np.floor)]
    return [
        *steps,
        _times(2 * np.pi / expansion.PERIODS[cycle]),
        step(np.sin if code == cycle[0] else np.cos),
    ]


def _places_among(keys: Any) -> Any:
    """Give the place of each value among ascending keys, or -1."""
    encoder = OrdinalEncoder(
        dtype=np.int64,
        handle_unknown="use_encoded_value",
        unknown_value=-1,
        encoded_missing_value=-1,
    )
    return encoder.fit(keys[:, None])


def _lookup_steps(schema: Schema, features: Features, k: int) -> Steps:
    column = schema.columns[k]
    lookup = layout.lookup_of(schema, features, k)
    spelling = reading.spelling(column, any_case=column.any_spelling or column.kind == CHESS_FILE)
    spelling += reading.without_gap_words(lookup.texts)
    texts = pd.Series([*lookup.texts, ""], dtype="string[python]")
    keys = make_pipeline(*spelling).transform(texts).to_numpy(object)
    rows = lookup.rows.copy()
    lost = [place for place, text in enumerate(lookup.texts) if text in GAPS_TO_PANDAS]
    if len(lost) == 1 and expansion.IS_GAP not in features.code[lookup.features]:
        # The column had no gaps, so pandas has made this one of a category.
        rows[-2] = rows[lost[0]]
    distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    if (rows[firsts][places] != rows[:-1]).any():
        raise InputError(
            f"column {column.name!r} has categories that pandas reads as one, such as 1 and 01, so "
            "this format cannot express it; respell them and run again"
        )
    return [
        *reading.series(schema, k),
        *spelling,
        call("to_frame"),
        call("to_numpy", object),
        _places_among(distinct),
        call("ravel"),
        _rows_of(np.append(rows[firsts], rows[-1])),
        _rows_of(lookup.table),
    ]


def _scaling_steps(encoding: DenseEncoding) -> Steps:
    scaling = encoding.scaling
    steps = []
    if scaling.compressions:
        has_knee, pivot, knee, low, high = layout.compressions_of(scaling)
        plain = np.setdiff1d(np.arange(len(low)), has_knee)
        bent = [_columns(has_knee), _plus(-pivot), _times(1 / knee), step(np.arcsinh)]
        steps = [
            *_in_order([(plain, [_columns(plain)]), (has_knee, bent)]),
            call("clip", low, high),
        ]
    return [*steps, _scaler(scaling.origin + scaling.centre, scaling.spread)]
