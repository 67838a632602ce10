"""The things that define an answer. Resuming and comparing need them all to match."""

from dataclasses import asdict, dataclass

from krkgpu.errors import InputError
from krkgpu.harness.results import DataSummary, Results
from krkgpu.harness.settings import Execution, Settings

_OPTIONS = {"seeds": "seed", "train_sizes": "train-size", "log2_c": "log2c", "log2_gamma": "log2g"}


@dataclass(frozen=True)
class Question:
    data: DataSummary
    test_data: DataSummary | None
    settings: Settings

    @classmethod
    def of(cls, results: Results) -> "Question":
        return cls(results.data, results.test_data, results.settings)

    def require_same(self, other: "Question", problem: str) -> None:
        ours, theirs = self._facts(), other._facts()
        if differences := [
            f"{k} ({ours[k]}, then {theirs[k]})" for k in ours if ours[k] != theirs[k]
        ]:
            raise InputError(f"{problem}: they differ in {', and in '.join(differences)}")

    def _facts(self) -> dict[str, str]:
        facts = {
            name: f"SHA-256 {data.sha256[:16]}" if data else "none"
            for name, data in (
                ("the data or its positive class", self.data),
                ("--test", self.test_data),
            )
        }
        return facts | as_options(self.settings)


def as_options(group: Settings | Execution) -> dict[str, str]:
    """Return each setting in words, under the name of its option."""
    return {
        "--" + _OPTIONS.get(name, name.replace("_", "-")): in_words(value)
        for name, value in asdict(group).items()
        if name != "command"
    }


def in_words(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(in_words, value)) or "not set"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "not set"
    return f"{value:.12g}" if isinstance(value, float) else str(value)
