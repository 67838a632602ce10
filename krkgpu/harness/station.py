"""A backend and the measuring around it, as they run inside the backend's own process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from krkgpu.arrays import Floats, Mask, to_host
from krkgpu.backends import registry
from krkgpu.backends.protocol import Backend, Cell, Fits, Fitter, Problem, Resources
from krkgpu.certificate import Certificate
from krkgpu.cluster.backend import OnCluster
from krkgpu.errors import BackendError, describe
from krkgpu.evaluation import Curves, Evaluation, evaluate
from krkgpu.expansion import Expansion
from krkgpu.harness import probe
from krkgpu.harness.audit import certify_fits, certify_refit
from krkgpu.harness.clock import timed
from krkgpu.harness.device_watch import DeviceWatch
from krkgpu.metrics import is_positive
from krkgpu.tally import CellResult, Tally


@dataclass(frozen=True)
class Assessment:
    """A refit and what it does on the test rows."""

    cell: Cell
    test: Evaluation
    curves: Curves | None
    predictions: Mask
    converged: bool | None
    expansion: Expansion | None
    certificate: Certificate | None
    seconds: dict[str, float]


class Station:
    """The parent calls these methods by name. `emit` sends it each cell's result at once."""

    def __init__(self, emit: Callable[[list[CellResult]], None]) -> None:
        self._emit = emit
        self._fitter: Fitter | None = None
        self._kept: list[Fits] = []

    def start(self, name: str, resources: Resources, scheduler: str | None) -> None:
        self._name = name
        self.backend: Backend = (
            OnCluster(resources, name, scheduler) if scheduler else registry.create(name, resources)
        )
        self._watch = DeviceWatch(self.backend)

    def warm_up(self, scoring: str) -> dict[str, str]:
        """Go once through all that will be timed, so that compilation is not."""
        problem, cell = probe.small_problem(), Cell(1.0, 1.0)
        if isinstance(self.backend, OnCluster):
            self.backend.meet_workers(problem, cell)
        self.load(problem, scoring, problem.x, problem.y)
        self.search([cell], keep=False, quiet=True)
        self.end_search()
        self.assess(cell, certify=False)
        return self.backend.environment()

    def explain(self, error: Exception) -> str:
        return self.backend.explain(error) if hasattr(self, "backend") else describe(error)

    def self_test(self) -> None:
        probe.self_test(self.backend, exact=registry.entry(self._name).ours)

    def close(self) -> None:
        if isinstance(self.backend, OnCluster):
            self.backend.close()

    def load(self, problem: Problem, scoring: str, test_x: Floats, test_y: Mask) -> None:
        self._problem, self._scoring, self._test = problem, scoring, (test_x, test_y)
        self._watch.reset()

    def limit_faces(self, face_memory: int | None) -> None:
        self.backend.resources = replace(self.backend.resources, face_memory=face_memory)

    def search(
        self, cells: Sequence[Cell], keep: bool, seed: Cell | None = None, quiet: bool = False
    ) -> float:
        """Cross-validate one stage and return its time. The first stage pays for the transfers."""

        def work() -> None:
            self._fitter = self._fitter or self.backend.open(self._problem)
            tally = Tally(self._problem, self._scoring, self.backend.xp)
            for part, finished in tally.count(self._fitter.cross_validate(cells, keep, seed)):
                if finished and not quiet:
                    self._emit(finished)
                if keep:
                    self._kept.append(part)

        seconds = timed(self.backend, work)[1]
        self._watch.peak()
        return seconds

    def peak_device_bytes(self) -> int | None:
        return self._watch.peak()

    def end_search(self) -> None:
        """Forget the kernel rows and all else, so that the next search starts from nothing."""
        self._fitter = None

    def certify_search(self) -> dict[Cell, list[Certificate]]:
        kept, self._kept = self._kept, []
        return certify_fits(self._problem, kept)

    def assess(self, cell: Cell, certify: bool) -> Assessment:
        backend, problem, (x, y) = self.backend, self._problem, self._test
        refit, refit_seconds = timed(backend, lambda: backend.open(problem).refit(cell))
        scores, score_seconds = timed(backend, lambda: refit.score(x))
        if not backend.xp.isfinite(scores).all():
            raise BackendError(f"refit at {cell}: a test score is not a finite number")
        (test, curves), seconds = timed(backend, lambda: evaluate(backend.xp.asarray(y), scores))
        expansion = None
        if refit.offset is not None:
            beta = to_host(refit.coefficients)
            expansion = Expansion.of_rows(problem.x, beta, refit.offset, cell.gamma)
        return Assessment(
            cell,
            test,
            curves,
            to_host(is_positive(scores)),
            refit.converged,
            expansion,
            certify_refit(problem, cell, refit) if certify else None,
            {"refit": refit_seconds, "evaluate": score_seconds + seconds},
        )
