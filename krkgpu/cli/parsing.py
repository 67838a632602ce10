"""From options as typed to settings."""

import math

from krkgpu.cli.options import Options
from krkgpu.errors import InputError
from krkgpu.harness.settings import Settings, require
from krkgpu.limits import MAX_CELLS
from krkgpu.search import COARSE_LOG2_C, COARSE_LOG2_GAMMA, exponents

QUICK_TRAIN_SIZE = 1000


def parse_settings(options: Options) -> Settings:
    log2_c, log2_gamma = _grid(options)
    return Settings(
        seeds=[options.seed or 0],
        train_sizes=[] if options.train_size is None else [options.train_size],
        folds=options.folds,
        scale=options.scale,
        log2_c=log2_c,
        log2_gamma=log2_gamma,
        refine=not options.quick if options.refine is None else options.refine,
        tol=options.tol,
    )


def parse_names(option: str, text: str | None) -> list[str]:
    if text is None:
        return []
    names = [name.strip() for name in text.split(",") if name.strip()]
    require(bool(names), option, "a list with commas between", repr(text))
    return names


def _grid(options: Options) -> tuple[list[float], list[float]]:
    if options.c is None and options.gamma is None:
        return (
            _axis("--log2c", options.log2c, COARSE_LOG2_C),
            _axis("--log2g", options.log2g, COARSE_LOG2_GAMMA),
        )
    if options.c is None or options.gamma is None:
        raise InputError(
            "--C and --gamma go together; to search one of them, use --log2c and --log2g"
        )
    if options.log2c is not None or options.log2g is not None:
        raise InputError(
            "--C and --gamma try one model, so --log2c and --log2g cannot be given too"
        )
    for option, value in (("--C", options.c), ("--gamma", options.gamma)):
        require(0 < value < math.inf, option, "a positive number", f"{value:g}")
    return [math.log2(options.c)], [math.log2(options.gamma)]


def _axis(option: str, text: str | None, default: list[float]) -> list[float]:
    if text is None:
        return default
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
