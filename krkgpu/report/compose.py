"""Which tables a report has, and in what order."""

import dataclasses

from krkgpu.harness.question import as_options, in_words
from krkgpu.harness.results import DataSummary, Results
from krkgpu.report import answer_tables, time_tables, trust_tables
from krkgpu.report.document import Document, Table
from krkgpu.report.gains import gains
from krkgpu.report.growth import growth
from krkgpu.report.spread import spread
from krkgpu.report.verdict import verdict


def compose(results: Results) -> Document:
    tables = [
        time_tables.times(results),
        gains(results),
        growth(results),
        answer_tables.winners(results),
        answer_tables.test_metrics(results),
        answer_tables.confusion_matrices(results),
        trust_tables.parity(results),
        trust_tables.certificates(results),
        trust_tables.inexact_cells(results),
        time_tables.phases(results),
        spread(results),
    ]
    facts = [[*fact] for fact in environment_facts(results).items()]
    return Document(
        f"krkgpu {results.execution.command}: {results.data.name}",
        verdict(results),
        [table for table in tables if table.rows],
        [Table("Environment and settings", ["Name", "Value"], facts, 2)],
    )


def environment_facts(results: Results) -> dict[str, str]:
    facts = {"krkgpu": results.version, "created": results.created, **results.machine}
    for run in results.runs:
        facts |= run.environment
    for name, data in (("data", results.data), ("test data", results.test_data)):
        if data:
            facts |= {name: _data_line(data), f"{name} SHA-256": data.sha256}
    reading = dataclasses.asdict(results.reading)
    facts |= {
        f"--{k.replace('_', '-')}": in_words(v) for k, v in reading.items() if v or v is False
    }
    return facts | as_options(results.settings) | as_options(results.execution)


def _data_line(data: DataSummary) -> str:
    return (
        f"{data.name}: {data.rows:,} rows, {data.features:,} features, "
        f"{data.positives:,} of class {data.classes[1]}"
    )
