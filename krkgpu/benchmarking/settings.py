"""What to compute, which defines the answer, and how to run it, which must not change it.

Each field is an option of the command line and of `krkgpu.benchmark`. Nothing heavy is imported.
"""

import math
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

from krkgpu.backends.registry import listing
from krkgpu.support.errors import InputError, require, require_choice
from krkgpu.support.limits import (
    MAX_DEGREE,
    MAX_EXPONENT,
    MAX_JOBS,
    MAX_MAGNITUDE,
    MIN_TOL,
    check_grid_size,
)
from krkgpu.support.machine import usable_cores
from krkgpu.support.options import Option, options_of
from krkgpu.svm.defaults import (
    COARSE_LOG2_C,
    COARSE_LOG2_GAMMA,
    COEF0,
    DEGREE,
    EPSILON,
    FOLDS,
    GAMMA_RULES,
    KERNEL,
    SCORING,
    SCORINGS,
    TOL,
)
from krkgpu.tables.options import ALL, for_classes

AUTO = "auto"
REGRESSION_SCORINGS = ("rmse", "mae")
CLASS_WEIGHT_RULES = ("balanced", "none")
_CHOICES = {
    "features": ("raw", "distances"),
    "scale": (AUTO, "zscore", "minmax", "none"),
    "kernel": ("rbf", "linear", "poly"),
    "gamma": GAMMA_RULES,
}
_FOR_A_REGRESSION: dict[str, Any] = {
    "scoring": "rmse",
    "log2_c": [float(exponent) for exponent in range(-3, 10, 2)],
    "log2_gamma": [float(exponent) for exponent in range(-9, 2, 2)],
}
# How a message names the settings that can be given in several ways.
_USUAL_FLAGS = {
    "seeds": "--seed",
    "train_sizes": "--train-size",
    "refine": "--refine",
    "backends": "--backends",
}
_AXIS = "BEGIN,END,STEP"
SEED = 0
SEARCH_SIZE = 5000
_LEAST_SEARCH_SIZE = 100


@dataclass(frozen=True)
class Settings:
    """The options of a search. With the data, they define the answer.

    The defaults of the fields are those of the KRK table. `of` gives a user's.
    """

    seeds: Annotated[list[int], Option("Several seeds: 0-19 or 1,5,8.", "LIST", typed=str)] = field(
        default_factory=lambda: [SEED]
    )
    # A Benchmark fills these in, since a share or a default depends on the data.
    train_sizes: Annotated[list[int], Option("Several sizes: 500,1000.", "LIST", typed=str)] = (
        field(default_factory=list)
    )
    # A Benchmark fills this in too. It leaves None where the grids run on all training rows.
    search_size: Annotated[
        int | str | None,
        Option(
            "Run the grids on so many training rows, or on all, and then rounds on more. "
            f"Default: {SEARCH_SIZE} for `run FILE`, and else all.",
            "N",
            typed=str,
        ),
    ] = None
    stratify: Annotated[bool, Option("Keep the class shares in the split.")] = False
    folds: Annotated[int, Option(f"Cross-validation folds. Default: {FOLDS}.", "N")] = FOLDS
    hold_out: Annotated[
        float | None, Option("Score each cell on one held-out share, in place of folds.", "SHARE")
    ] = None
    features: Annotated[
        str, Option("raw (default), or distances to add those between the pieces.", "NAME")
    ] = "raw"
    scale: Annotated[str, Option("auto (default), zscore, minmax or none.", "NAME")] = "zscore"
    log2_c: Annotated[
        list[float],
        Option("Exponents of C. Default: -5,15,2; in a regression -3,9,2.", _AXIS, "--log2c", str),
    ] = field(default_factory=lambda: list(COARSE_LOG2_C))
    log2_gamma: Annotated[
        list[float],
        Option("Of gamma. Default: -15,3,2; in a regression -9,1,2.", _AXIS, "--log2g", str),
    ] = field(default_factory=lambda: list(COARSE_LOG2_GAMMA))
    # A rule that gives one gamma, in place of `log2_gamma`. A number goes into that list instead.
    gamma: Annotated[
        str | None, Option("Try this gamma alone, with --C; or scale, or auto.", "X")
    ] = None
    kernel: Annotated[str, Option("rbf (default), linear or poly.", "NAME")] = KERNEL
    degree: Annotated[int, Option(f"Of poly. Default: {DEGREE}.", "N")] = DEGREE
    coef0: Annotated[float, Option(f"Of poly. Default: {COEF0:g}.", "X")] = COEF0
    refine: Annotated[
        bool, Option("Search a fine grid around the winner (default).", flag="--refine/--no-refine")
    ] = True
    scoring: Annotated[
        str,
        Option(
            "What picks the winner: auto (default), accuracy, balanced_accuracy, f1, f1_macro, "
            "roc_auc or average_precision; in a regression rmse or mae.",
            "NAME",
        ),
    ] = SCORING
    epsilon: Annotated[
        float,
        Option(
            "The error that costs a regression nothing, in standard deviations of the target. "
            f"Default: {EPSILON}.",
            "X",
        ),
    ] = EPSILON
    # A rule, or weights by label. A Benchmark turns the text LABEL=WEIGHT,... into the latter.
    class_weight: Annotated[
        str | dict[str, float] | None,
        Option(
            "balanced to weigh the classes alike, none, or what an error in a class costs, such "
            "as yes=5,no=1. Default: by --scoring auto.",
            "LABEL=WEIGHT",
            typed=list[str],
        ),
    ] = None
    tol: Annotated[float, Option(f"The stopping tolerance. Default: {TOL}.", "X")] = TOL
    # Those of log2_c and log2_gamma on which a winner at the edge is followed beyond the grid.
    open_axes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, regression: bool, **given: Any) -> "Settings":
        """Return the options that are given, with the defaults of classes or of a regression."""
        given.setdefault(
            "open_axes", [axis for axis in ("log2_c", "log2_gamma") if axis not in given]
        )
        given = {"scale": AUTO, "scoring": AUTO} | given
        if regression and given["scoring"] == AUTO:
            del given["scoring"]
        settings = cls(**(_FOR_A_REGRESSION | given)) if regression else cls(**given)
        if regression:
            settings._check_for_a_regression()
        elif "epsilon" in given:
            raise InputError("--epsilon needs --regression")
        elif settings.scoring in REGRESSION_SCORINGS:
            raise InputError(f"--scoring {settings.scoring} needs --regression")
        else:
            require_choice("--scoring", settings.scoring, (AUTO, *SCORINGS))
        return settings

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                require_choice(f"--{name}", getattr(self, name), choices)
        if not (self.class_weight is None or isinstance(self.class_weight, dict)):
            is_usable = self.class_weight in CLASS_WEIGHT_RULES or (
                isinstance(self.class_weight, str) and "=" in self.class_weight
            )
            rule = "balanced, none or LABEL=WEIGHT"
            require(is_usable, "--class-weight", rule, repr(self.class_weight))
        for seed in self.seeds:
            require(0 <= seed < 2**32, "--seed", f"from 0 to {2**32 - 1}", seed)
        require(self.folds >= 2, "--folds", "at least 2", self.folds)
        if self.search_size not in (None, ALL):
            is_usable = isinstance(self.search_size, int) and self.search_size >= _LEAST_SEARCH_SIZE
            rule = f"a number of rows from {_LEAST_SEARCH_SIZE} up, or all"
            require(is_usable, "--search-size", rule, repr(self.search_size))
        if self.hold_out is not None:
            require(0 < self.hold_out < 1, "--hold-out", "a share between 0 and 1", self.hold_out)
        require(MIN_TOL <= self.tol < math.inf, "--tol", f"finite and at least {MIN_TOL}", self.tol)
        require(1 <= self.degree <= MAX_DEGREE, "--degree", f"from 1 to {MAX_DEGREE}", self.degree)
        require(abs(self.coef0) <= MAX_MAGNITUDE, "--coef0", "a finite number", self.coef0)
        if self.kernel != "poly" and (self.degree, self.coef0) != (Settings.degree, Settings.coef0):
            raise InputError("--degree and --coef0 are for --kernel poly")
        check_grid_size(len(self.log2_c), len(self.log2_gamma))
        for name, axis in (("C", self.log2_c), ("gamma", self.log2_gamma)):
            for value in axis:
                rule = f"between 2^-{MAX_EXPONENT} and 2^{MAX_EXPONENT}"
                require(abs(value) <= MAX_EXPONENT, name, rule, f"2^{value:g}")

    @property
    def fits_per_cell(self) -> int:
        return 1 if self.hold_out else self.folds

    def _check_for_a_regression(self) -> None:
        if self.stratify:
            raise for_classes("--stratify")
        if self.class_weight not in (None, "none"):
            raise for_classes("--class-weight")
        if self.scoring in SCORINGS:
            raise for_classes(f"--scoring {self.scoring}")
        require_choice("--scoring", self.scoring, REGRESSION_SCORINGS)
        is_usable = 0 <= self.epsilon <= MAX_MAGNITUDE
        require(is_usable, "--epsilon", "a finite number from 0 up", self.epsilon)


@dataclass(frozen=True)
class Execution:
    """How a search is run, which must not change its answer.

    With no backends named, `run` takes the fastest usable one and `bench` all of them.
    """

    command: str = "bench"
    backends: list[str] = field(default_factory=list)
    jobs: Annotated[int, Option("Threads. Default: all usable cores.", "N")] = field(
        default_factory=usable_cores
    )
    memory: Annotated[
        int | None,
        Option("Working memory, such as 2GB. Default: half of what is free.", "SIZE", typed=str),
    ] = None
    device: Annotated[int, Option("Which GPU, counted from 0. Default: 0.", "N")] = 0
    scheduler: Annotated[
        str | None, Option("Search on this Dask cluster; local starts one.", "ADDRESS")
    ] = None
    repeats: Annotated[int, Option("Time each backend N times, in turns.", "N")] = 1
    timeout: Annotated[
        float | None, Option("Give up a search that takes longer, and go on.", "SECONDS")
    ] = None
    certify: Annotated[bool, Option("Check every fit, untimed.")] = False

    def __post_init__(self) -> None:
        for name in self.backends:
            listing(name)
            if self.backends.count(name) > 1:
                raise InputError(f"--backends names {name} twice; use --repeats to time it again")
        require(1 <= self.jobs <= MAX_JOBS, "--jobs", f"from 1 to {MAX_JOBS}", self.jobs)
        require(self.device >= 0, "--device", "0 or more", self.device)
        require(self.repeats >= 1, "--repeats", "at least 1", self.repeats)
        if self.memory is not None:
            require(self.memory > 0, "--memory", "positive", self.memory)
        if self.timeout is not None:
            require(0 < self.timeout < math.inf, "--timeout", "a positive number", self.timeout)


def as_options(group: Settings | Execution) -> dict[str, str]:
    """Return each setting in words, under the name of its option."""
    kind: type = type(group)
    flags = {name: option.flag for name, option in options_of(kind).items()} | _USUAL_FLAGS
    return {flags[name]: in_words(value) for name, value in asdict(group).items() if name in flags}


def in_words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(in_words, value)) or "not set"
    if isinstance(value, dict):
        return ", ".join(f"{key}={in_words(item)}" for key, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "not set"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
