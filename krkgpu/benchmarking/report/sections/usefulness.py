"""Where a model errs, and the warnings that it may be of no use, with the options that may help."""

import numpy as np

from krkgpu.benchmarking.report.formats.render import WARNING
from krkgpu.benchmarking.report.sections.figures import error, is_grouped, percent, which_rows
from krkgpu.benchmarking.results import Results, Run
from krkgpu.benchmarking.settings import AUTO, Settings
from krkgpu.support.text import listed
from krkgpu.svm.metrics.classification import Evaluation
from krkgpu.svm.metrics.intervals import accuracy_interval, auc_interval
from krkgpu.svm.metrics.regression import RegressionEvaluation

_ROUNDING = 1e-9  # Weighted sums that are equal may differ by this much.
_HARDLY_BETTER = 0.98  # An RMSE above this share of the guess's is of no practical use.
_UNEQUAL = 1.2  # The commonest class has this many times its equal share of the rows, or more.
_FEWEST_IN_A_THIRD = 5


def where_it_errs(results: Results, run: Run) -> list[str]:
    """Return a sentence on which rows the model gets wrong, if the stored figures can tell."""
    if isinstance(run.figures, RegressionEvaluation):
        return _errors_by_prediction(run, run.figures)
    return _errors_by_class(run, run.figures, results.data.classes)


def _errors_by_class(run: Run, figures: Evaluation, classes: list[str]) -> list[str]:
    matrix = figures.rated_matrix
    if matrix is None:
        return []
    wrong = matrix - np.diag(matrix.diagonal())
    if not wrong.any():
        return [f"It is right on all the {which_rows(run)}."]
    if len(classes) == 2:
        opening = "It calls"
        confusions = [(1, 0), (0, 1)]
    else:
        opening = "Its commonest error is to call"
        confusions = [divmod(int(wrong.argmax()), len(classes))]
    errors = []
    for true, called in confusions:
        if wrong[true, called]:
            rows = int(figures.matrix[true].sum())
            share = percent(wrong[true, called] / matrix[true].sum(), rows)
            errors.append(f"{share} of the '{classes[true]}' rows '{classes[called]}'")
    ending = ", by weight." if figures.weighted else "."
    return [f"{opening} {', and '.join(errors)}{ending}"]


def _errors_by_prediction(run: Run, figures: RegressionEvaluation) -> list[str]:
    if not run.predictions or len(run.predictions.true) < 3 * _FEWEST_IN_A_THIRD:
        return []
    predicted = np.array(run.predictions.predicted)
    errors = np.abs(predicted - run.predictions.true)
    thirds = np.array_split(errors[np.argsort(predicted, kind="stable")], 3)
    low, middle, high = (error(third.mean(), figures.rows, beside=figures.mae) for third in thirds)
    sentence = (
        f"It is off by {low} on average in the lowest third of its predictions, by {middle} in "
        f"the middle one and by {high} in the highest"
    )
    if len(errors) < figures.rows:
        sentence += f", in a sample of {len(errors):,} rows"
    if figures.weighted:
        sentence += ", without the weights"
    return [f"{sentence}."]


def model_warnings(results: Results, run: Run) -> list[str]:
    """Warn if the model is little better than a guess, or never predicts some class."""
    if isinstance(run.figures, RegressionEvaluation):
        warning = _regression_warning(results, run.figures)
    else:
        warning = _class_warning(results, run.figures, which_rows(run))
    return [f"{WARNING}{warning}"] if warning else []


def _regression_warning(results: Results, figures: RegressionEvaluation) -> str | None:
    if figures.rmse < _HARDLY_BETTER * figures.mean_guess.rmse:
        return None
    how_much = "no" if figures.rmse >= figures.mean_guess.rmse else "hardly"
    options = _usual_options(results)
    if results.settings.epsilon > Settings.epsilon:
        options.append("a smaller --epsilon")
    return f"the model is {how_much} better than always guessing the mean. {_advice(options)}"


def _class_warning(results: Results, figures: Evaluation, rows: str) -> str | None:
    settings = results.settings
    classes = results.data.classes
    never = _never_predicted(figures, classes)
    faults = []
    if settings.scoring != "accuracy" and not never and _ranks_above_chance(figures):
        return None  # It has given up some accuracy to find the rare classes.
    if figures.accuracy <= figures.majority_accuracy + _ROUNDING:
        faults.append("is no better than always guessing the commonest class")
    elif not is_grouped(results) and accuracy_interval(figures)[0] <= figures.majority_accuracy:
        faults.append(
            "may be no better than always guessing the commonest class, whose accuracy lies "
            "within the interval"
        )
    if never:
        faults.append(f"never predicts {listed(never)} on the {rows}")
    if not faults:
        return None
    warning = f"the model {', and it '.join(faults)}."
    options = []
    if never or figures.majority_accuracy * len(classes) >= _UNEQUAL:
        if not settings.class_weight:
            options.append("--class-weight balanced")
        if settings.scoring == "accuracy":
            options.append("--scoring balanced_accuracy")
    if not never and (settings.class_weight or settings.scoring != "accuracy"):
        return (
            f"{warning} That is by accuracy, which this search did not aim at alone; judge it by "
            "its precision, recall and AUC too."
        )
    return f"{warning} {_advice(options + _usual_options(results))}"


def _ranks_above_chance(figures: Evaluation) -> bool:
    interval = auc_interval(figures)
    return interval is not None and interval[0] > 0.5


def _never_predicted(figures: Evaluation, classes: list[str]) -> list[str]:
    """Return, in quotes, the classes that the rows have and the model gives to none of them."""
    is_present = figures.matrix.any(axis=1)
    is_predicted = figures.matrix.any(axis=0)
    return [f"'{classes[code]}'" for code in np.flatnonzero(is_present & ~is_predicted)]


def _usual_options(results: Results) -> list[str]:
    """Return the defaults from which the search departed."""
    settings = results.settings
    options = []
    if settings.scale not in (AUTO, Settings.scale):
        options.append(f"--scale {AUTO}")
    if settings.kernel != Settings.kernel:
        options.append(f"--kernel {Settings.kernel}")
    usual = Settings.of(results.data.is_regression)
    if max(settings.log2_c) < max(usual.log2_c):
        options.append("a --log2c that reaches higher")
    return options


def _advice(options: list[str]) -> str:
    if not options:
        return "The features may say too little; check that --label names the right column."
    return f"It may help to run again with {' or '.join(options)}."
