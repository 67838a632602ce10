"""Which tables a report has, and in what order."""

import dataclasses

from krkgpu.harness.results import DataSummary, Results
from krkgpu.report import answer_tables, time_tables, trust_tables
from krkgpu.report.document import Document, Table
from krkgpu.report.verdict import verdict


def compose(results: Results, with_environment: bool = True) -> Document:
    tables = [
        time_tables.times(results),
        answer_tables.winners(results),
        answer_tables.test_metrics(results),
        answer_tables.confusion_matrices(results),
        trust_tables.parity(results),
        trust_tables.certificates(results),
        time_tables.phases(results),
        *([environment(results)] if with_environment else []),
    ]
    title = f"krkgpu {results.execution.command}: {results.data.name}"
    return Document(title, verdict(results), [table for table in tables if table.rows])


def environment(results: Results) -> Table:
    facts = {"krkgpu": results.version, "created": results.created, **results.machine}
    for run in results.runs:
        facts |= run.environment
    for name, data in (("data", results.data), ("test data", results.test_data)):
        if data:
            facts |= {name: _data_line(data), f"{name} SHA-256": data.sha256}
    for group in (results.settings, results.execution):
        facts |= {name: setting_text(value) for name, value in dataclasses.asdict(group).items()}
    return Table(
        "Environment and settings", ["Name", "Value"], [[*row] for row in facts.items()], 2
    )


def _data_line(data: DataSummary) -> str:
    return (
        f"{data.name}: {data.rows:,} rows, {data.features:,} features, "
        f"{data.positives:,} of class {data.classes[1]}"
    )


def setting_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(setting_text, value)) or "default"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return "not set"
    return f"{value:g}" if isinstance(value, float) else str(value)
