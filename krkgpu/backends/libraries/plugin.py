"""`package.module:Class`: any class with the interface of scikit-learn's SVC or SVR."""

import importlib.metadata
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from krkgpu.backends.base import CallStyle, Fitter
from krkgpu.backends.libraries.calls import SVC, SVR, Interface, call_type
from krkgpu.backends.libraries.fitting import SvcBackend
from krkgpu.backends.libraries.host import HostLibrary, each_warning_once
from krkgpu.backends.libraries.intelex import onedal_threads
from krkgpu.backends.libraries.stock import is_intels
from krkgpu.backends.libraries.trial import Trial, TrialPlan
from krkgpu.support.arrays import Array
from krkgpu.support.errors import BackendUnavailableError, describe
from krkgpu.support.resources import Resources
from krkgpu.support.sparse import dense
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Problem


class Plugin(HostLibrary):
    """It is called in the plain style until `prepare` has found out what more it can take."""

    def __init__(self, resources: Resources, name: str, style: CallStyle | None = None) -> None:
        super().__init__(resources)
        self._name = name
        self.call_style = style or CallStyle()
        self._styles: dict[TrialPlan, CallStyle] = {}
        self._adaptations: list[str] = []
        try:
            self._class = pkgutil.resolve_name(name)
            self._parameters = inspect.signature(self._class).parameters
        except Exception as error:
            raise BackendUnavailableError(
                f"it cannot be imported ({describe(error)}); install its package, or run from "
                "the folder that holds it"
            ) from error
        if not hasattr(self._class, "fit"):
            raise BackendUnavailableError("it has no fit method, which a backend needs")
        if not any(hasattr(self._class, each.scoring_method) for each in (SVC, SVR)):
            raise BackendUnavailableError(
                "it has no decision_function method, which a backend needs for classification, "
                "and no predict method, which it needs for regression"
            )

    def prepare(self, problem: Problem, kernel: Kernel) -> None:
        self.run_trial(TrialPlan.of(problem, kernel))

    def run_trial(self, plan: TrialPlan) -> None:
        """Choose the style for problems of this kind. Each kind is tried only once."""
        if plan not in self._styles:
            on_trial = partial(_OnTrial, self.resources, self._name, plan.rows)
            style = Trial(plan, on_trial).best_style(self.resources.jobs)
            self._adaptations += _describe_style(self._name, plan, style)
            self._styles[plan] = style or CallStyle()
        self.call_style = self._styles[plan]
        if self.call_style.in_processes:
            self.spread_over_processes(plan)

    def adaptations(self) -> list[str]:
        return list(dict.fromkeys(self._adaptations))

    @property
    def threads(self) -> int:
        return 1 if self.call_style.in_processes else self.resources.jobs

    def maker(self, resources: Resources) -> Callable[[], SvcBackend]:
        return partial(Plugin, resources, self._name, self.call_style)

    def open(self, problem: Problem) -> Fitter:
        self._require_interface(call_type(problem.formulation).interface)
        self.fits_all_pairs = self.call_style.all_classes
        self.takes_sparse = self.call_style.sparse_rows
        return super().open(problem)

    def _require_interface(self, wanted: Interface) -> None:
        lacks = [f"{name} parameter" for name in wanted.parameters if not self._declares(name)]
        if not hasattr(self._class, wanted.scoring_method):
            lacks.append(f"{wanted.scoring_method} method")
        if lacks:
            raise BackendUnavailableError(
                f"it has no {' and no '.join(lacks)}, which {wanted.purpose} needs; name a class "
                f"like sklearn.svm:{wanted.name}"
            )

    def _declares(self, name: str) -> bool:
        """Whether the constructor's signature has this parameter, or takes any keyword."""
        return name in self._parameters or any(
            parameter.kind is parameter.VAR_KEYWORD for parameter in self._parameters.values()
        )

    def new_svc(self, rows: int, interface: Interface = SVC, **parameters: Any) -> Any:
        style = self.call_style
        if not self._declares("tol"):
            del parameters["tol"]
        if style.asks_for_pairs:
            parameters["decision_function_shape"] = "ovo"
        if style.cache_size:
            parameters["cache_size"] = self.cache_size(rows)
        if style.n_jobs:
            parameters["n_jobs"] = self.jobs_per_fit
        return self._class(**parameters)

    @contextmanager
    def calling_library(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.call_style.n_jobs and inspect.isclass(self._class) and is_intels(self._class):
                stack.enter_context(onedal_threads(self.jobs_per_fit))
            stack.enter_context(each_warning_once(self._name))
            yield

    def as_array(self, values: Any) -> Array:
        if hasattr(values, "__cuda_array_interface__"):
            values = values.get()
        return np.asarray(dense(values))

    def environment(self) -> dict[str, str]:
        package = self._name.partition(":")[0].partition(".")[0]
        return version_of(package)


class _OnTrial(Plugin):
    """A plug-in in its trial: it is offered the real problem's cache, and its warnings are left
    for the trial to read."""

    def __init__(self, resources: Resources, name: str, rows: int, style: CallStyle) -> None:
        super().__init__(resources, name, style)
        self._real_rows = rows

    def cache_size(self, rows: int) -> int:
        return super().cache_size(self._real_rows)

    @contextmanager
    def calling_library(self) -> Iterator[None]:
        yield


def _describe_style(name: str, plan: TrialPlan, style: CallStyle | None) -> list[str]:
    """Return a sentence for each way in which the class is called unlike the baseline."""
    if style is None:
        return [
            f"{name} failed a small trial, so it was called for each pair of classes, on dense "
            "rows, with its own default cache."
        ]
    sentences = []
    if plan.has_many_classes and not style.all_classes:
        sentences.append(
            f"{name} was fitted once for each pair of classes, since in a trial one fit of all "
            "classes did not give the same answers."
        )
    if plan.is_sparse and not style.sparse_rows:
        sentences.append(
            f"{name} was given dense rows, since in a trial sparse rows did not give the same "
            "answers."
        )
    if not style.cache_size:
        sentences.append(
            f"{name} kept its own kernel cache, since in a trial it did not take the baseline's "
            "cache_size."
        )
    if style.in_processes:
        sentences.append(
            f"{name} was fitted in one process for each job, since in a trial it objected to "
            "threads."
        )
    return sentences


def version_of(package: str) -> dict[str, str]:
    """Return the name and version of the distribution that installed an imported package.

    A package's own `__version__` may be a placeholder, so it serves only where there is no such
    distribution, as for a file in the current folder.
    """
    module = sys.modules[package]
    source = Path(getattr(module, "__file__", None) or "").resolve()
    for name in importlib.metadata.packages_distributions().get(package, []):
        distribution = importlib.metadata.distribution(name)
        folder = Path(str(distribution.locate_file(""))).resolve()
        if source.is_relative_to(folder):
            return {distribution.name: distribution.version}
    version = getattr(module, "__version__", None)
    return {package: str(version)} if version else {}
