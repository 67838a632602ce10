"""Turns the options, as they were typed, into settings, and refuses those that make no sense."""

import math
import re
from functools import partial
from pathlib import Path

from krkgpu.benchmarking.settings import (
    CLASS_WEIGHT_RULES,
    SEED,
    Execution,
    Settings,
)
from krkgpu.benchmarking.suites.workloads import Workload
from krkgpu.cli.options import Given
from krkgpu.support.errors import InputError, require
from krkgpu.support.limits import MAX_CELLS, MAX_SEEDS
from krkgpu.support.options import options_of
from krkgpu.svm.defaults import GAMMA_RULES
from krkgpu.svm.kernel import LINEAR
from krkgpu.svm.search import exponents
from krkgpu.tables.loading import Inputs, load_inputs
from krkgpu.tables.options import ALL, ReadOptions
from krkgpu.tables.splitting import Size, count_training_rows

QUICK_TRAIN_SIZE = 1000
_POWERS_OF_PREFIXES = {None: 0, "k": 1, "m": 2, "g": 3, "t": 4}
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def workload_of(
    name: str, data: Path | None, source: Given, search: Given, reading: ReadOptions
) -> Workload:
    """Return the benchmark that the options describe. Its data is not loaded yet."""
    given = parse_settings(search)
    Settings(**given)  # What is wrong for any data is refused before the data is read.
    if reading.regression:
        Settings.of(regression=True, **given)
    asked_sizes = parse_sizes(search)

    def sizes(inputs: Inputs) -> list[Size]:
        if not search.get("quick") or asked_sizes != [None]:
            return asked_sizes
        usual = count_training_rows(len(inputs.data.y), None, inputs.test is not None)
        return [min(QUICK_TRAIN_SIZE, usual)]

    def settings(regression: bool) -> Settings:
        return Settings.of(regression, **given)

    load = partial(load_inputs, data, source.get("test"), source.get("board"), reading)
    about = data.name if data else "KRK"
    return Workload(name, about, load, sizes, settings, load_by_rules=load)


def parse_settings(given: Given) -> Given:
    """Return the settings that are given.

    An option that needs no parsing goes to the setting of its name.
    """
    declared = options_of(Settings)
    values = {
        name: given[name]
        for name, option in declared.items()
        if name in given and option.typed == option.kind
    }
    if given.get("quick"):
        values.setdefault("refine", False)
    if values.get("gamma") not in GAMMA_RULES:
        values["gamma"] = None
    values |= _grid(given)
    if "search_size" in given:
        values["search_size"] = _size("--search-size", given["search_size"])
    values["seeds"] = _seeds(given)
    values["class_weight"] = _class_weight(given.get("class_weight"))
    return values


def parse_sizes(given: Given) -> list[Size]:
    """Return counts as int and fractions as float; None stands for the default."""
    one, several = given.get("train_size"), given.get("train_sizes")
    if several is None:
        return [None if one is None else _size("--train-size", one)]
    if one is not None:
        raise InputError("give --train-size or --train-sizes, not both")
    return [_size("--train-sizes", text) for text in parse_list("--train-sizes", several)]


def parse_execution(given: Given, command: str, backends: list[str]) -> Execution:
    if "memory" in given:
        given = given | {"memory": _bytes(given["memory"])}
    return Execution(command, backends, **given)


def parse_reading(given: Given) -> ReadOptions:
    if given.get("delimiter") in _DELIMITER_WORDS:
        given = given | {"delimiter": _DELIMITER_WORDS[given["delimiter"]]}
    return ReadOptions(**given)


def parse_backends(text: str | None) -> list[str]:
    return [] if text is None else parse_list("--backends", text)


def parse_list(option: str, text: str) -> list[str]:
    items = [item.strip() for item in text.split(",") if item.strip()]
    require(bool(items), option, "a list with commas between", repr(text))
    return items


def _class_weight(given: list[str] | None) -> str | None:
    """Join the weights of repeated options into one text. Of several rules, the last counts."""
    if not given:
        return None
    rules = [text for text in given if text in CLASS_WEIGHT_RULES]
    if rules and len(rules) < len(given):
        raise InputError(f"give --class-weight {rules[0]} or LABEL=WEIGHT, not both")
    return rules[-1] if rules else ",".join(given)


def _size(option: str, text: str) -> Size:
    if text.strip().lower() == ALL:
        return ALL
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise InputError(
            f"{option} must be a number of rows, a fraction or all, not {text!r}"
        ) from None


def _bytes(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if not match:
        raise InputError(f"--memory must be a size such as 2GB or 512MiB, not {text!r}")
    number, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    return int(float(number) * base ** _POWERS_OF_PREFIXES[prefix])


def _seeds(given: Given) -> list[int]:
    one, several = given.get("seed"), given.get("seeds")
    if several is None:
        return [SEED if one is None else one]
    if one is not None:
        raise InputError("give --seed or --seeds, not both")
    seeds: list[int] = []
    for item in parse_list("--seeds", several):
        match = re.fullmatch(r"([0-9]{1,12})(?:-([0-9]{1,12}))?", item)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        rule = f"up to {MAX_SEEDS:,} numbers or rising ranges, such as 0-19,42"
        require(0 < len(span) <= MAX_SEEDS - len(seeds), "--seeds", rule, repr(several))
        seeds += span
    return list(dict.fromkeys(seeds))


def _grid(given: Given) -> dict[str, list[float]]:
    """Return the axes that are given. A gamma that is not searched gets one exponent, unused."""
    c, gamma = given.get("c"), given.get("gamma")
    c_axis, gamma_axis = given.get("log2_c"), given.get("log2_gamma")
    is_linear = given.get("kernel") == LINEAR
    if is_linear and (gamma is not None or gamma_axis is not None):
        raise InputError("the linear kernel has no gamma; leave out --gamma and --log2g")
    searches_gamma = not is_linear and gamma not in GAMMA_RULES
    if searches_gamma and (c is None) != (gamma is None):
        raise InputError(
            "--C and --gamma go together; to search one of them, use --log2c and --log2g"
        )
    if not searches_gamma:
        gamma = 1.0
    axes = {
        "log2_c": _axis_or_value("--log2c", c_axis, "--C", c),
        "log2_gamma": _axis_or_value("--log2g", gamma_axis, "--gamma", gamma),
    }
    return {name: axis for name, axis in axes.items() if axis}


def _axis_or_value(
    axis_option: str,
    axis_text: str | None,
    value_option: str,
    value: float | str | None,
) -> list[float]:
    """Return one parameter's exponents, from the option for a range or that for one value."""
    if value is None:
        return [] if axis_text is None else _axis(axis_option, axis_text)
    if axis_text is not None:
        raise InputError(f"{value_option} tries one value, so {axis_option} cannot be given too")
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    rule = "a positive number, scale or auto" if value_option == "--gamma" else "a positive number"
    require(0 < number < math.inf, value_option, rule, value)
    return [math.log2(number)]


def _axis(option: str, text: str) -> list[float]:
    try:
        begin, end, step = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f"{option} must be BEGIN,END,STEP, such as -5,15,2, not {text!r}"
        ) from None
    require(all(map(math.isfinite, (begin, end, step))), option, "three finite numbers", text)
    if begin == end:
        return [begin]
    require(
        step * (end - begin) > 0, f"the step of {option}", "one that leads to its end", f"{step:g}"
    )
    if (end - begin) / step >= MAX_CELLS:
        raise InputError(f"{option}={text} has more than {MAX_CELLS:,} values; use a larger step")
    return exponents(begin, end, step)
