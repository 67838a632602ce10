"""What `doctor` does."""

from krkgpu.backends.registry import BACKENDS
from krkgpu.harness.lineup import examine
from krkgpu.harness.settings import Execution
from krkgpu.machine import describe_machine
from krkgpu.report.document import Document, Table
from krkgpu.report.formats import as_text


def examine_backends(device: int) -> None:
    execution, facts = Execution(device=device), describe_machine()
    rows, notes, usable = [], [], []
    for name in BACKENDS:
        contender = examine(name, execution)
        facts |= contender.environment
        if contender.obstacle:
            rows.append([name, "not usable"])
            notes.append(f"{name}: {contender.obstacle}")
        else:
            rows.append([name, "usable: it solved a small problem, checked by the certificate"])
            usable.append(name)
    tables = [
        Table("This machine", ["Name", "Value"], [[*fact] for fact in facts.items()], 2),
        Table("Backends", ["Backend", "State"], rows, 2, notes),
    ]
    verdict = f"`krkgpu run` will use {usable[0]}." if usable else "No backend is usable."
    print(as_text(Document("doctor", [verdict], tables)), end="")
