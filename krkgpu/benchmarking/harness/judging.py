"""After the clock has stopped: is an SVM the right model for this table, and what does it go by?"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from krkgpu.benchmarking.harness.backend_run import BackendRun
from krkgpu.benchmarking.harness.outcome import Outcome
from krkgpu.benchmarking.harness.timed_search import SearchContext
from krkgpu.benchmarking.settings import Execution, Settings
from krkgpu.benchmarking.splits.split import Split
from krkgpu.benchmarking.timing.timed_backend import TimedBackend
from krkgpu.support.errors import BackendError, log
from krkgpu.svm.votes import Decisions
from krkgpu.tables.judging.importance import Labelled, importance_of
from krkgpu.tables.judging.references import SVM, Predicted, standings_of
from krkgpu.tables.judging.scores import Marker
from krkgpu.tables.loading import Dataset
from krkgpu.tables.splitting import group_codes


def is_to_be_judged(data: Dataset, split: Split, settings: Settings, execution: Execution) -> bool:
    """Only the model that `run` saves of a user's table is, and only if it has test rows."""
    size = split.asked_size or split.train_size
    is_saved = split.seed == settings.seeds[0] and size == settings.train_sizes[-1]
    return execution.command == "run" and is_saved and split.has_test and not data.schema.is_krk


def judged(
    outcome: Outcome,
    context: SearchContext,
    backend: BackendRun,
    data: Dataset,
    split: Split,
    idle_work: Callable[[Outcome], None],
) -> Outcome:
    """Add the references and the columns' importance.

    The backend's process fits the references. Meanwhile this one shuffles the columns, and then
    does the `idle_work` with the outcome so far.
    """
    assert outcome.model
    [process] = context.processes
    marker = Marker(context.settings.scoring, split.test_y, len(data.classes), split.test_weights)
    train = Labelled(data.x[split.train_rows], data.y[split.train_rows])
    test_x = split.tested.x[split.test_rows]
    jobs = context.execution.jobs
    if split.schedule.rounds:
        log.info("Fitting two other models for comparison, and ranking the columns.")
    with ThreadPoolExecutor(1) as meanwhile:
        importance = meanwhile.submit(importance_of, outcome.model, train, test_x, marker, jobs)
        meanwhile.submit(lambda: idle_work(replace(outcome, importance=importance.result())))
        try:
            threads = max(jobs // 2, 1)  # Boosting stalls where its threads must share cores.
            references = process.worker.call(TimedBackend.predict_with_references, threads)
        except BackendError as error:
            log.warning(f"the reference models could not be fitted: {error}")
            references = []
    if not references:
        return replace(outcome, importance=importance.result())
    refit = backend.refit_at(backend.winner)
    svm = Predicted(SVM, Decisions(refit.predictions, refit.scores))
    groups = (
        None if split.tested.groups is None else group_codes(split.tested.groups[split.test_rows])
    )
    standings = standings_of([svm, *references], marker, groups)
    return replace(outcome, importance=importance.result(), standings=standings)
