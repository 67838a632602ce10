"""How each backend did over a whole suite, and the sentences that sum that up."""

import statistics
from dataclasses import dataclass, field

from krkgpu.backends.registry import BASELINE
from krkgpu.benchmarking.checks.verdict import objection
from krkgpu.benchmarking.report.formats.render import FAILURE
from krkgpu.benchmarking.report.sections.figures import digits
from krkgpu.benchmarking.report.sections.speed import (
    CLEAR_GAIN,
    SpeedUp,
    cannot_be_told_apart,
    median_seconds,
    speed_up,
)
from krkgpu.benchmarking.report.sections.summary import absences, measured_lines
from krkgpu.benchmarking.results import FAILED, SKIPPED, Results, Run
from krkgpu.benchmarking.suites.suite import Suite
from krkgpu.benchmarking.timing.marks import marked
from krkgpu.support.text import counted

RESUMED = "withheld: resumed"  # What `speed_up` gives for a time summed over an interrupted run.


@dataclass
class Standing:
    """One backend over the whole suite."""

    backend: str
    speed_ups: dict[str, float] = field(default_factory=dict)  # By workload, over the baseline.
    runs: list[Run] = field(default_factory=list)  # Those behind the speed-ups, on both sides.
    # The workloads that the baseline finished, but where this backend has no answer that agrees.
    missed: list[str] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speed_ups.values())

    @property
    def worst_workload(self) -> str:
        return min(self.speed_ups, key=lambda name: self.speed_ups[name])


def shown_runs(results: Results) -> dict[str, Run]:
    """Return, by backend, the runs on the one split that stands for a workload."""
    runs = [run for run in results.runs if run.split == results.compared_split]
    return {run.backend: run for run in runs if run.status != SKIPPED}


def finished_runs(results: Results) -> dict[str, Run]:
    """Return those of `shown_runs` that have an answer."""
    return {run.backend: run for run in results.finished(results.compared_split)}


def backends_of(suite: Suite) -> list[str]:
    """Return the backends that ran. The last is the baseline: scikit-learn, if it is among them."""
    names = dict.fromkeys(name for each in suite.results.values() for name in shown_runs(each))
    return sorted(names, key=lambda name: name == BASELINE)


def workload_speed_up(results: Results, backend: str, baseline: str) -> SpeedUp | str | None:
    """Return the speed-up on one workload, or why it is withheld, or None unless both finished."""
    runs = finished_runs(results)
    if backend == baseline or backend not in runs or baseline not in runs:
        return None
    return speed_up(results, runs[backend], runs[baseline])


def standings(suite: Suite) -> list[Standing]:
    """Return the standing of every backend but the baseline."""
    backends = backends_of(suite)
    return [_standing(suite, backend, baseline=backends[-1]) for backend in backends[:-1]]


def _standing(suite: Suite, backend: str, baseline: str) -> Standing:
    standing = Standing(backend)
    for name, results in suite.results.items():
        runs = finished_runs(results)
        gain = workload_speed_up(results, backend, baseline)
        if isinstance(gain, SpeedUp):
            standing.speed_ups[name] = gain.ratio
            standing.runs += [runs[backend], runs[baseline]]
        elif baseline in runs and gain != RESUMED:
            standing.missed.append(name)
    return standing


def suite_summary(suite: Suite) -> list[str]:
    """Say what failed, what to use here, how fast each backend was, and how that was measured."""
    ranked = [standing for standing in standings(suite) if standing.speed_ups]
    ranked.sort(key=lambda standing: standing.mean, reverse=True)
    sentences = [f"{FAILURE}{failure}." for failure in suite.failures]
    sentences += _advice(suite, ranked)
    sentences += [_standing_sentence(suite, standing) for standing in ranked]
    sentences += _parity_sentences(suite)
    if every := list(suite.results.values()):
        sentences += measured_lines(every) + absences(every)
    return sentences


def _advice(suite: Suite, ranked: list[Standing]) -> list[str]:
    """Name the fastest of the backends that were right throughout, and say where it lost."""
    if not ranked:
        return []
    means = {standing.backend: standing.mean for standing in ranked if not standing.missed}
    means[backends_of(suite)[-1]] = 1.0
    trusted = [backend for backend in means if not _has_failed(suite, backend)]
    if not trusted:
        return []
    best = max(trusted, key=lambda backend: means[backend])
    tied = [best]
    for other in trusted:
        is_close = means[best] <= CLEAR_GAIN * means[other]
        if other != best and is_close and not _intervals_separate(suite, best, other):
            tied.append(other)
    if len(tied) > 1:
        has_interval = bool(_repeated_speed_ups(suite, best, tied[-1]))
        advice = cannot_be_told_apart(tied, has_interval)
    else:
        advice = f"Use {best} here: it is the fastest overall that was right throughout"
    runs = [run for standing in ranked if standing.backend in trusted for run in standing.runs]
    return [marked(advice, *runs) + ".", *_defeats(suite, best)]


def _repeated_speed_ups(suite: Suite, backend: str, other: str) -> list[SpeedUp]:
    """Return the speed-ups of one backend over another that have an interval."""
    gains = [workload_speed_up(results, backend, other) for results in suite.results.values()]
    return [gain for gain in gains if isinstance(gain, SpeedUp) and gain.interval]


def _intervals_separate(suite: Suite, backend: str, other: str) -> bool:
    """Return whether repeats show one backend to be surely the faster on most workloads."""
    clear = [gain for gain in _repeated_speed_ups(suite, backend, other) if gain.is_clear]
    return 2 * len(clear) > len(suite.results)


def _has_failed(suite: Suite, backend: str) -> bool:
    """Return whether a backend broke down, or failed a check, in any run of the suite."""
    for results in suite.results.values():
        for run in results.runs:
            is_faulty = run.status == FAILED or objection(results, run) not in (None, "resumed")
            if run.backend == backend and is_faulty:
                return True
    return False


def _defeats(suite: Suite, best: str) -> list[str]:
    """Name the workloads on which another backend, with a right answer, clearly beat the best."""
    sentences = []
    for name, results in suite.results.items():
        runs = finished_runs(results)
        for rival in sorted(runs.values(), key=median_seconds):
            gain = workload_speed_up(results, rival.backend, best)
            if isinstance(gain, SpeedUp) and gain.is_clear:
                sentence = f"On {name}, {rival.backend} won: it was {digits(gain.ratio)}x as fast"
                sentences.append(marked(f"{sentence} as {best}", rival, runs[best]) + ".")
                break
    return sentences


def _standing_sentence(suite: Suite, standing: Standing) -> str:
    timed = len(standing.speed_ups)
    count = len(suite.record.workloads)
    how_many = f"all {count}" if timed == count else f"{timed} of {count}"
    mean = marked(f"{digits(standing.mean)}x", *standing.runs)
    worst = standing.worst_workload
    sentence = (
        f"{standing.backend} searched {mean} as fast as {backends_of(suite)[-1]}, as the geometric "
        f"mean of {how_many} workloads. Its worst case was {worst_speed_up(suite, standing)}, on "
        f"{worst}."
    )
    if standing.missed:
        sentence += f" It has no speed-up on {', '.join(standing.missed)}."
    return sentence


def worst_speed_up(suite: Suite, standing: Standing) -> str:
    """Return a backend's least speed-up as text, with the marks of the two times behind it."""
    name = standing.worst_workload
    runs = finished_runs(suite.results[name])
    baseline = runs[backends_of(suite)[-1]]
    return marked(f"{digits(standing.speed_ups[name])}x", runs[standing.backend], baseline)


def _parity_sentences(suite: Suite) -> list[str]:
    count = len(suite.record.workloads)
    passed = sum(1 for each in suite.results.values() if each.parity and each.parity.passed)
    if passed:
        which = "every workload" if passed == count else f"{passed} of {counted(count, 'workload')}"
        return [f"Parity passed on {which}: the backends gave the same answer."]
    if suite.results and not suite.failures:
        return ["No two backends finished a workload, so there is no speed-up."]
    return []
