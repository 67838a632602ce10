"""What to compute, which defines the answer, and how to run it, which must not change it."""

import math
from dataclasses import dataclass, field

from krkgpu.backends.protocol import Resources
from krkgpu.backends.registry import entry
from krkgpu.backends.weights import BALANCED
from krkgpu.data.features import FEATURE_SETS
from krkgpu.data.scaling import SCALINGS
from krkgpu.errors import InputError, require, require_choice
from krkgpu.limits import MAX_EXPONENT, MAX_JOBS, MIN_TOL, check_grid_size
from krkgpu.machine import usable_cores
from krkgpu.scoring import SCORINGS
from krkgpu.search import COARSE_LOG2_C, COARSE_LOG2_GAMMA, Grid


@dataclass(frozen=True)
class Settings:
    """With the data, these define the answer."""

    seeds: list[int] = field(default_factory=lambda: [0])
    train_sizes: list[int] = field(default_factory=list)
    stratify: bool = False
    folds: int = 5
    features: str = "raw"
    scale: str = "zscore"
    log2_c: list[float] = field(default_factory=COARSE_LOG2_C.copy)
    log2_gamma: list[float] = field(default_factory=COARSE_LOG2_GAMMA.copy)
    refine: bool = True
    tol: float = 1e-3
    scoring: str = "accuracy"
    class_weight: str | None = None

    def __post_init__(self) -> None:
        for seed in self.seeds:
            require(0 <= seed < 2**32, "--seed", f"from 0 to {2**32 - 1}", seed)
        require(self.folds >= 2, "--folds", "at least 2", self.folds)
        require(MIN_TOL <= self.tol < math.inf, "--tol", f"finite and at least {MIN_TOL}", self.tol)
        require_choice("--features", self.features, FEATURE_SETS)
        require_choice("--class-weight", self.class_weight or "none", (BALANCED, "none"))
        require_choice("--scale", self.scale, SCALINGS)
        require_choice("--scoring", self.scoring, SCORINGS)
        check_grid_size(len(self.log2_c), len(self.log2_gamma))
        for name, axis in (("C", self.log2_c), ("gamma", self.log2_gamma)):
            for value in axis:
                rule = f"between 2^-{MAX_EXPONENT} and 2^{MAX_EXPONENT}"
                require(abs(value) <= MAX_EXPONENT, name, rule, f"2^{value:g}")

    @property
    def coarse_grid(self) -> Grid:
        return Grid("coarse", sorted(set(self.log2_c)), sorted(set(self.log2_gamma)))

    @property
    def has_fine_stage(self) -> bool:
        return self.refine and len(self.coarse_grid.cells) > 1


@dataclass(frozen=True)
class Execution:
    """With no backends named, `run` takes the fastest usable one and `bench` all of them."""

    command: str = "bench"
    backends: list[str] = field(default_factory=list)
    jobs: int = field(default_factory=usable_cores)
    device: int = 0
    memory: int | None = None
    repeats: int = 1
    timeout: float | None = None
    certify: bool = False
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name in self.backends:
            entry(name)
            if self.backends.count(name) > 1:
                raise InputError(f"--backends names {name} twice; use --repeats to time it again")
        require(1 <= self.jobs <= MAX_JOBS, "--jobs", f"from 1 to {MAX_JOBS}", self.jobs)
        require(self.device >= 0, "--device", "0 or more", self.device)
        require(self.repeats >= 1, "--repeats", "at least 1", self.repeats)
        if self.memory is not None:
            require(self.memory > 0, "--memory", "positive", self.memory)
        if self.timeout is not None:
            require(0 < self.timeout < math.inf, "--timeout", "a positive number", self.timeout)

    @property
    def resources(self) -> Resources:
        return Resources(self.jobs, self.memory, self.device)
