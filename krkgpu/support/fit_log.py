"""Who made each fit of a patched script. It is a file, so that the script's workers can add to
it."""

from collections import Counter

_paths: list[str] = []  # One, or none if no log is kept.


def write_to(path: str | None) -> None:
    _paths[:] = [path] if path else []


def path() -> str | None:
    return _paths[0] if _paths else None


def note(estimator: str, obstacle: str | None, fits: int = 1) -> None:
    """`obstacle` says why scikit-learn made them. Short lines that are appended do not mix."""
    if _paths and fits:
        with open(_paths[0], "a", encoding="utf-8") as log:
            log.write(f"{estimator}\t{obstacle or ''}\t{fits}\n")


def table() -> str:
    counts = Counter[tuple[str, str]]()
    with open(_paths[0], encoding="utf-8") as log:
        for line in log:
            estimator, obstacle, fits = line.split("\t")
            counts[obstacle, estimator] += int(fits)
    if not counts:
        return "krkgpu made no fits: the script fitted no SVC or SVR of scikit-learn's."
    lines = ["Estimator     Fits  Made by"]
    for (obstacle, estimator), count in sorted(counts.items()):
        maker = f"scikit-learn, for {obstacle}" if obstacle else "krkgpu"
        lines.append(f"{estimator:<9}  {count:>7,}  {maker}")
    return "\n".join(lines)
