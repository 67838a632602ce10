"""A log of whether krkgpu or scikit-learn made each fit of a patched script.

It is a file, so that the script's worker processes can add to it.
"""

from collections import Counter

_path: str | None = None  # None while no log is kept.


def write_to(path: str | None) -> None:
    """Keep the log in this file from now on, or with None keep none."""
    global _path
    _path = path or None


def path() -> str | None:
    return _path


def note(estimator: str, obstacle: str | None, fits: int = 1) -> None:
    """Record some fits. `obstacle` says why scikit-learn made them, and is None if we did.

    Each record is one short line that is appended, so those of several processes do not mix.
    """
    if _path and fits:
        with open(_path, "a", encoding="utf-8") as log:
            log.write(f"{estimator}\t{obstacle or ''}\t{fits}\n")


def table() -> str:
    """Return the log's totals as a table of text."""
    assert _path
    counts = Counter[tuple[str, str]]()
    with open(_path, encoding="utf-8") as log:
        for line in log:
            estimator, obstacle, fits = line.split("\t")
            counts[obstacle, estimator] += int(fits)
    if not counts:
        return "krkgpu made no fits: the script fitted no SVM of scikit-learn's."
    lines = ["Estimator       Fits  Made by"]
    for (obstacle, estimator), count in sorted(counts.items()):
        maker = f"scikit-learn, for {obstacle}" if obstacle else "krkgpu"
        lines.append(f"{estimator:<11}  {count:>7,}  {maker}")
    return "\n".join(lines)
