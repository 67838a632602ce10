"""What `predict` does: it writes a prediction for each row, as CSV or as Parquet."""

import csv
import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from krkgpu.benchmarking.harness.folder import OUTPUTS
from krkgpu.benchmarking.harness.journal import JOURNAL_FILE
from krkgpu.cli.models import sparing_a_core
from krkgpu.cli.prediction_output import PredictionOutput
from krkgpu.storage.model_file import load_model
from krkgpu.storage.own_files import require_own_or_empty, writing_anywhere
from krkgpu.support.errors import InputError, log
from krkgpu.support.files import require_replaceable
from krkgpu.support.text import counted, inert, printable
from krkgpu.svm.votes import Decisions
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.loading import Unlabelled, unlabelled_blocks
from krkgpu.tables.options import ReadOptions

_PARQUET_ENDINGS = (".parquet", ".pq")
_OTHER_ENDINGS = (".xlsx", ".xls", ".gz", ".zip", ".json", ".feather", ".npz", ".html", ".png")
_HELD_BYTES = 2**22


def predict_rows(
    folder: Path,
    data: Path,
    reading: ReadOptions,
    keep: list[str],
    with_header: bool,
    probability: bool,
    threshold: float | None,
    out: Path | None,
) -> None:
    """Write the predictions to `out`, or else to standard output.

    They wait in a temporary file until all are made, so a fault late in the data writes nothing.
    """
    model = load_model(folder)
    diagnostics = Diagnostics()
    output = PredictionOutput(model, probability, threshold)
    if out:
        _require_writable(out, data, folder)
    blocks = unlabelled_blocks(data, reading, model.schema, keep, diagnostics)
    scored = ((block, model.decisions(block.x, diagnostics)) for block in blocks)
    with sparing_a_core(), tempfile.SpooledTemporaryFile(_HELD_BYTES) as held:
        text = io.TextIOWrapper(held, "utf-8", newline="", write_through=True)
        if out and out.suffix.lower() in _PARQUET_ENDINGS:
            rows = _write_parquet(held, scored, output)
        else:
            rows = _write_csv(
                text,
                scored,
                output,
                with_header or out is not None,
                is_shown=not out and sys.stdout.isatty(),
            )
        for warning in diagnostics.warnings:
            log.warning(warning)
        text.seek(0)
        if not out:
            shutil.copyfileobj(text, sys.stdout)
            return
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        with writing_anywhere(out.resolve()) as stream:
            shutil.copyfileobj(held, stream)
    print(printable(f"Wrote {counted(rows, 'row')} to {out}"))


def _require_writable(out: Path, data: Path, folder: Path) -> None:
    """Refuse an output that would destroy the data or the model, or has the wrong ending."""

    def is_out(path: Path) -> bool:
        return out.exists() and path.exists() and out.samefile(path)

    if is_out(data):
        raise InputError(f"--out {out} is the data that is being read; use another --out")
    if data.is_dir() and (
        out.resolve().is_relative_to(data.resolve()) or any(map(is_out, data.rglob("*")))
    ):
        raise InputError(f"--out {out} would be a part of the data in {data}; use another --out")
    for name in (*OUTPUTS, JOURNAL_FILE):
        if is_out(folder / name) or out.resolve() == (folder / name).resolve():
            raise InputError(f"--out {out} is the run's own {name}; use another --out")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a plain file; use another --out")
    if out.suffix.lower() in _OTHER_ENDINGS:
        raise InputError(
            f"--out writes CSV or Parquet, not {out.suffix}; end it in .csv or .parquet"
        )
    require_own_or_empty(out)
    require_replaceable([out])


def _write_csv(
    stream: IO[str],
    scored: Iterable[tuple[Unlabelled, Decisions]],
    output: PredictionOutput,
    header: bool,
    is_shown: bool,
) -> int:
    """Return the number of rows. One that is left out gets empty fields, so the lines match."""

    def field(text: str) -> str:
        return inert(printable(text) if is_shown else text)

    writer = csv.writer(stream, lineterminator="\n")
    labels = [field(label) for label in output.labels]
    rows = 0
    for number, (block, decisions) in enumerate(scored):
        if header and number == 0:
            writer.writerow(map(field, [*block.kept, *output.names(block.kept)]))
        kept = [map(field, values) for values in block.kept.values()]
        columns = [_for_every_row(each, block) for each in output.columns(decisions, labels)]
        writer.writerows(zip(*kept, *columns, strict=True))
        rows += len(block.used)
    return rows


def _write_parquet(
    stream: IO[bytes], scored: Iterator[tuple[Unlabelled, Decisions]], output: PredictionOutput
) -> int:
    """Return the number of rows. One that is left out gets nulls."""
    try:
        import pyarrow as pa
        import pyarrow.parquet
    except ImportError as error:
        raise InputError(
            'writing Parquet needs the extra `formats`: pip install ".[formats]" in the krkgpu '
            "checkout"
        ) from error

    def table_of(block: Unlabelled, decisions: Decisions) -> Any:
        arrays = list(block.stored.values())  # Columns kept from Parquet keep their own types.
        if not arrays:
            for texts in block.kept.values():
                arrays.append(pa.array([text or None for text in texts], pa.string()))
        for column in output.columns(decisions, output.labels):
            kind = pa.string() if column.dtype == object else pa.float64()
            arrays.append(pa.array(_for_every_row(column, block), kind))
        return pa.table(arrays, names=[*block.kept, *output.names(block.kept)])

    tables = (table_of(block, decisions) for block, decisions in scored)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        rows: int = len(first)
        for table in tables:
            writer.write_table(table)
            rows += len(table)
    return rows


def _for_every_row(column: Any, block: Unlabelled) -> list[Any]:
    """Spread the values of the rows that were used over all rows, with None for the others."""
    values = np.full(len(block.used), None, object)
    values[block.used] = column
    return list(values)
