"""Marks on times that do not show what a backend can do, and the sentences that explain them.

A marked time is still shown and compared. Its mark goes with it, and with every ratio made of it.
"""

from collections import defaultdict
from collections.abc import Iterable

from krkgpu.benchmarking.results import Run
from krkgpu.support.text import counted

DISTURBED = "disturbed"
HANDED_BACK = "handed back"
_SEARCH_PHASES = ("search", "coarse", "fine", "rounds")


def marks_of(*runs: Run, phase: str = "search") -> list[str]:
    """Return the marks of one run's time, or of a figure that is made of several runs' times."""
    marks = []
    if phase in _SEARCH_PHASES and any(run.disturbed for run in runs):
        marks.append(DISTURBED)
    if any(run.handed_back.get(phase) for run in runs):
        marks.append(HANDED_BACK)
    return marks


def marked(text: str, *runs: Run, phase: str = "search") -> str:
    """Return the text of a time or a ratio, followed by the marks of the runs behind it."""
    marks = marks_of(*runs, phase=phase)
    if not marks:
        return text
    return f"{text} ({', '.join(marks)})"


def explain_marks(runs: Iterable[Run]) -> list[str]:
    """Return, without its full stop, a sentence for each backend and each kind of mark."""
    by_backend = defaultdict(list)
    for run in runs:
        by_backend[run.backend].append(run)
    sentences = []
    for backend, own_runs in by_backend.items():
        sentences += _explain_load(backend, own_runs)
        sentences += _explain_handed_back(backend, own_runs)
    return sentences


def _explain_load(backend: str, runs: list[Run]) -> list[str]:
    samples = [load for run in runs for load in run.load]
    disturbed = [load for load in samples if load.disturbed]
    if not disturbed:
        return []
    worst = max(disturbed, key=lambda load: load.taken)
    noun = "core" if worst.cores == 1 else "cores"
    amount = f"{worst.taken:.2f} of the {worst.cores:g} {noun} that it could use"
    if len(samples) == 1:
        return [f"The time of {backend} was disturbed: other processes took {amount}"]
    sentence = (
        f"The time of {backend} was disturbed in {len(disturbed)} of {len(samples)} searches: "
        f"other processes took up to {amount}"
    )
    if not any(run.disturbed for run in runs):
        sentence += "; a median is marked only when half of its samples are disturbed"
    return [sentence]


def _explain_handed_back(backend: str, runs: list[Run]) -> list[str]:
    fits = sum(run.handed_back.get(phase, 0) for run in runs for phase in ("search", "refit"))
    if not fits:
        return []
    return [
        f"{backend} handed {counted(fits, 'timed fit')} back to scikit-learn, so a time marked "
        f'"{HANDED_BACK}" is partly or wholly scikit-learn\'s'
    ]
