"""The loop of the estimators' searches: every candidate on every split."""

import itertools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from joblib.logger import short_format_time
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from krkgpu.backends.cuda import on_gpu
from krkgpu.backends.registry import OUR_CPU, listing
from krkgpu.estimators import fit_log, sklearn_private
from krkgpu.estimators.fitting import resources_for
from krkgpu.estimators.search.all_splits import AllSplits, suits_all_splits
from krkgpu.estimators.search.batch import Place, Result, Search, Split
from krkgpu.estimators.search.candidates import Candidate
from krkgpu.estimators.search.cross_check import check_candidate
from krkgpu.estimators.search.cut_matrix import CutMatrix
from krkgpu.estimators.search.nested import clone_with_our_svms
from krkgpu.estimators.search.one_split import OneSplit
from krkgpu.estimators.sklearn_private import Outcome, kind_of
from krkgpu.estimators.solving import FREE_INTERCEPT, Overrides, overriding
from krkgpu.estimators.threads import thread_count

# Rows times rows times fits. A smaller fold is solved before a thread could take it over.
_LEAST_FOR_A_THREAD = 1_000_000
# Of the user's own steps and scorers. With more left to do, starting processes pays.
_SECONDS_FOR_PROCESSES = 3.0
_LINE_LENGTH = 80


class Work(NamedTuple):
    """Candidates that share their preprocessing, by number, and a split."""

    candidates: dict[int, Candidate]
    split: int


class Loop:
    """Scores some candidates on every split: in batches where our solver can, and else as
    scikit-learn would. `all_splits` gives the batch that these splits share, if one is wanted."""

    def __init__(
        self,
        search: Search,
        candidates: list[Candidate],
        splits: list[Split],
        all_splits: Callable[[], AllSplits],
        cv: Any,
    ) -> None:
        self._search = search
        self._candidates = candidates
        self._splits = splits
        self._all_splits = all_splits
        self._n_jobs = cv.n_jobs
        self._pre_dispatch = cv.pre_dispatch
        self._verbose = cv.verbose
        self._outcomes: dict[Place, Outcome] = {}
        self._left_for: dict[Place, str] = {}  # Why scikit-learn is to make a fit of an SVM.
        self._on_all_splits: set[Place] = set()
        self._on_one_split: set[Place] = set()
        self._user_seconds = 0.0  # Spent in the user's own steps and scorers.

    def run(self) -> list[Outcome]:
        """Return the outcomes, candidate by candidate, and note each one's obstacle."""
        state = np.random.get_state()
        groups = self._groups()
        for group in groups:
            if suits_all_splits(self._search, group, self._splits):
                self._solve_on_all_splits(group)
        left = self._solve_here(self._work_left(groups))
        self._solve_in_processes(left)
        if effective_n_jobs(self._n_jobs) > 1:  # scikit-learn would have drawn in its workers.
            np.random.set_state(state)

        places = list(itertools.product(range(len(self._candidates)), range(len(self._splits))))
        self._fit_on_cut_matrices()
        self._fit_one_by_one([place for place in places if place not in self._outcomes])
        outcomes = [self._outcomes[place] for place in places]
        sklearn_private.report_failures(outcomes, self._search.error_score)
        return outcomes

    def cross_check(self, winner: int) -> None:
        """Raise BackendError if a GPU has solved the winner, and has solved it wrongly."""
        if not listing(self._candidates[winner].backend).refereed:
            return
        state = np.random.get_state()
        for k, split in enumerate(self._splits):
            place = winner, k
            if place in self._on_all_splits | self._on_one_split:
                scores = self._outcomes[place]["test_scores"]
                shared = self._all_splits() if place in self._on_all_splits else None
                check_candidate(self._search, self._candidates, place, split, scores, shared)
        np.random.set_state(state)  # scikit-learn's search would not have made these fits.

    def _groups(self) -> list[dict[int, Candidate]]:
        """Return the candidates for our solver, by number, in groups of one preprocessing."""
        groups: dict[Hashable, dict[int, Candidate]] = defaultdict(dict)
        for number, candidate in enumerate(self._candidates):
            if candidate.svm is not None:
                groups[candidate.preprocessing][number] = candidate
        return list(groups.values())

    def _solve_on_all_splits(self, group: dict[int, Candidate]) -> None:
        results = self._all_splits().solve(group)
        self._on_all_splits.update(results)
        self._keep(results)

    def _work_left(self, groups: list[dict[int, Candidate]]) -> list[Work]:
        work = []
        for group, k in itertools.product(groups, range(len(self._splits))):
            if left := {n: each for n, each in group.items() if (n, k) not in self._outcomes}:
                work.append(Work(left, k))
        return work

    def _solve_here(self, work: list[Work]) -> list[Work]:
        """Keep as many folds in the solver as it has threads. Return what is left for processes."""
        threads = self._search.threads
        cancelled = threading.Event()
        in_flight: deque[tuple[Work, OneSplit, Future[None]]] = deque()
        left: list[Work] = []

        def finish_oldest() -> None:
            done, batch, solved = in_flight.popleft()
            solved.result()
            self._finish(done, batch)

        with ThreadPoolExecutor(threads) as pool:
            try:
                for number, each in enumerate(work):
                    if self._processes_pay(number, len(work) - number):
                        left = work[number:]
                        break
                    batch = self._prepared(each)
                    if threads == 1 or not _is_for_a_thread(batch):
                        batch.solve(resources_for(threads))
                        self._finish(each, batch)
                        continue
                    # Where fewer folds than threads are left, each has several.
                    together = min(threads, len(work) - number // threads * threads)
                    resources = resources_for(threads // together, cancelled)
                    in_flight.append((each, batch, pool.submit(batch.solve, resources)))
                    if len(in_flight) > threads:
                        finish_oldest()
                while in_flight:
                    finish_oldest()
            finally:
                cancelled.set()
                pool.shutdown(cancel_futures=True)
        return left

    def _prepared(self, work: Work) -> OneSplit:
        start = time.perf_counter()
        batch = OneSplit(self._search, work.candidates, self._splits[work.split])
        batch.prepare()
        self._user_seconds += time.perf_counter() - start
        return batch

    def _finish(self, work: Work, batch: OneSplit) -> None:
        start = time.perf_counter()
        self._record(work, batch.finish(), batch.obstacles)
        self._user_seconds += time.perf_counter() - start

    def _processes_pay(self, done: int, left: int) -> bool:
        """Return whether the user's own code is slow enough to send what is left to processes."""
        if done == 0 or left < 2 or self._user_seconds / done * left < _SECONDS_FOR_PROCESSES:
            return False
        return bool(effective_n_jobs(self._n_jobs) > 1)

    def _solve_in_processes(self, work: list[Work]) -> None:
        tasks = (
            delayed(_solve_alone)(self._search, each.candidates, self._splits[each.split])
            for each in work
        )
        for each, (results, obstacles) in zip(work, self._in_parallel(work, tasks), strict=True):
            self._record(each, results, obstacles)

    def _in_parallel(self, wanted: list[Any], tasks: Iterator[Any]) -> list[Any]:
        if not wanted:
            return []
        return list(Parallel(n_jobs=self._n_jobs, pre_dispatch=self._pre_dispatch)(tasks))

    def _record(self, work: Work, results: dict[int, Result], obstacles: dict[int, str]) -> None:
        for number, obstacle in obstacles.items():
            self._left_for[number, work.split] = obstacle
            if obstacle != FREE_INTERCEPT:
                self._candidates[number].obstacle = obstacle
        by_place = {(number, work.split): result for number, result in results.items()}
        self._on_one_split.update(by_place)
        self._keep(by_place)

    def _keep(self, results: dict[Place, Result]) -> None:
        """Keep the results of one batch."""
        for place, result in results.items():
            candidate = self._candidates[place[0]]
            self._outcomes[place] = result.outcome
            candidate.is_too_free |= result.is_too_free
            candidate.unconverged += result.is_unconverged
            if self._verbose > 1:
                print(self._progress_line(place))
        if results:
            fit_log.note(kind_of(candidate.svm), None, len(results))

    def _fit_on_cut_matrices(self) -> None:
        """Cut a precomputed kernel once for each split, for all the wrappers that hold an SVM."""
        search = self._search
        nested = [number for number, each in enumerate(self._candidates) if each.is_nested]
        if (
            not nested
            or effective_n_jobs(self._n_jobs) > 1
            or not get_tags(search.estimator).input_tags.pairwise
        ):
            return
        for k, split in enumerate(self._splits):
            cut = CutMatrix(search, split)
            for number in nested:
                candidate = self._candidates[number]
                if outcome := cut.outcome_of(candidate):
                    self._outcomes[number, k] = outcome
                    if self._verbose > 1:
                        print(self._progress_line((number, k)))

    def _fit_one_by_one(self, places: list[Place]) -> None:
        """Have scikit-learn's own code make and score these fits, where it would run them."""
        tasks = (self._task(place) for place in places)
        for place, outcome in zip(places, self._in_parallel(places, tasks), strict=True):
            self._outcomes[place] = outcome
            candidate = self._candidates[place[0]]
            obstacles = set(outcome.pop("obstacles")) - {FREE_INTERCEPT}
            if candidate.is_nested and obstacles:
                candidate.obstacle = min(obstacles)
            if candidate.svm is not None:
                fit_log.note(kind_of(candidate.svm), self._left_for[place])

    def _task(self, place: Place) -> Any:
        """Return one fit and its scoring, as a task for joblib."""
        number, k = place
        search = self._search
        candidate = self._candidates[number]
        if candidate.is_nested:
            estimator = clone_with_our_svms(search.estimator)
            params = clone_with_our_svms(candidate.params)
        else:
            estimator = clone(search.estimator)
            params = candidate.params
        # A worker uses its share of the cores, and this process all that the search was given.
        threads = search.threads if effective_n_jobs(self._n_jobs) == 1 else None
        overrides = Overrides(
            search.backend,
            threads,
            by_scikit_learn=candidate.svm is not None,
            as_libsvm=True,
            verdicts=search.verdicts,
        )
        return delayed(_fit_and_score)(
            estimator,
            search.X,
            search.y,
            overrides,
            search.gpu,
            train=self._splits[k][0],
            test=self._splits[k][1],
            parameters=params,
            scorer=search.scorer,
            fit_params=search.params.fit,
            score_params=search.params.score,
            return_train_score=search.return_train_score,
            error_score=search.error_score,
            verbose=self._verbose,
            split_progress=(k, len(self._splits)),
            candidate_progress=(number, len(self._candidates)),
        )

    def _progress_line(self, place: Place) -> str:
        """Say what scikit-learn says at the end of a fit."""
        number, k = place
        outcome = self._outcomes[place]
        progress = f" {k + 1}/{len(self._splits)}" if self._verbose > 2 else ""
        if self._verbose > 9:
            progress += f"; {number + 1}/{len(self._candidates)}"
        params = self._candidates[number].params
        text = ", ".join(f"{name}={params[name]}" for name in sorted(params))
        if text:
            text += ";"
        if self._verbose > 2:
            text += _scores_text(outcome["test_scores"], outcome.get("train_scores"))
        text += f" total time={short_format_time(outcome['fit_time'] + outcome['score_time'])}"
        return f"[CV{progress}] END ".ljust(_LINE_LENGTH - len(text), ".") + text


def _scores_text(test: Any, train: Any) -> str:
    if not isinstance(test, dict):
        if train is None:
            return f", score={test:.3f}"
        return f", score=(train={train:.3f}, test={test:.3f})"
    text = ""
    for name in sorted(test):
        on_train = "" if train is None else f"train={train[name]:.3f}, "
        text += f" {name}: ({on_train}test={test[name]:.3f})"
    return text


def _is_for_a_thread(batch: OneSplit) -> bool:
    """Return whether to solve a batch in another thread, which only `batch-cpu` gains by.

    A GPU is current in the caller's thread alone, and the libraries have threads of their own.
    """
    if {request.backend for request in batch.requests.values()} != {OUR_CPU}:
        return False
    return len(batch.rows.y) ** 2 * len(batch.requests) >= _LEAST_FOR_A_THREAD


def _solve_alone(
    search: Search, candidates: dict[int, Candidate], split: Split
) -> tuple[dict[int, Result], dict[int, str]]:
    """Do a whole batch in one of joblib's workers, on that worker's share of the cores."""
    threads = thread_count()
    batch = OneSplit(replace(search, threads=threads), candidates, split)
    with on_gpu(search.gpu):
        batch.prepare()
        batch.solve(resources_for(threads))
        return batch.finish(), batch.obstacles


def _fit_and_score(
    estimator: Any, X: Any, y: Any, overrides: Overrides, gpu: int | None, **rest: Any
) -> Outcome:
    obstacles: list[str] = []
    with on_gpu(gpu), overriding(overrides._replace(obstacles=obstacles)):
        return sklearn_private.fit_and_score(estimator, X, y, **rest) | {"obstacles": obstacles}
