"""Parquet: one file, or a folder of parts as Spark and Dask write it. Its types are believed."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from krkgpu.support.errors import InputError
from krkgpu.tables.diagnostics import Diagnostics
from krkgpu.tables.options import Rules
from krkgpu.tables.reading.blocks import OpenTable
from krkgpu.tables.reading.frames import FileTypes, dense_table, reading_as
from krkgpu.tables.table import Table
from krkgpu.tables.texts import Texts

PARQUET_MAGIC = b"PAR1\x15"
_BLOCK_VALUES = 2**19
_KIND = "a Parquet file"


def read_parquet(
    path: Path, file: BinaryIO | None, diagnostics: Diagnostics, rules: Rules
) -> OpenTable:
    """Read the first block. Without a `file`, the path is a folder of parts."""
    parts = [] if file else _parts(path)
    with reading_as(path, _KIND):
        import pyarrow.parquet

        batches: Callable[..., Iterator[Any]]
        if file:
            parquet = pyarrow.parquet.ParquetFile(file)
            schema = parquet.schema_arrow
            rows = parquet.metadata.num_rows
            batches = parquet.iter_batches
        else:
            dataset = _dataset(path, parts)
            schema = dataset.schema
            rows = dataset.count_rows()
            batches = dataset.to_batches
        if not rows:
            raise InputError(f"{path} has no rows")
        # An index that pandas has stored is no column, as it was none in the data frame.
        index_names = (schema.pandas_metadata or {}).get("index_columns", [])
        fields = [k for k, name in enumerate(schema.names) if name not in index_names]
        file_types = _file_types(schema, fields, batches, rules)
        block_rows = max(1, _BLOCK_VALUES // (len(schema) + sum(file_types.list_lengths.values())))

    def blocks(as_text: Collection[int]) -> Iterator[Table]:
        first_row = 1
        with reading_as(path, _KIND):
            for batch in filter(len, batches(batch_size=block_rows)):
                frame = batch.to_pandas(integer_object_nulls=rules.column_types)
                table = dense_table(frame, rules, as_text, file_types)
                origins = table.origins or range(len(fields))
                yield replace(
                    table,
                    source=str(path),
                    form="Parquet" if file else f"Parquet in {len(parts):,} parts",
                    lines=range(first_row, first_row + len(batch)),
                    is_whole=len(batch) == rows,
                    diagnostics=diagnostics,
                    stored=[batch.column(fields[k]) for k in origins],
                    stored_names=[schema[fields[k]].name or str(k + 1) for k in origins],
                )
                first_row += len(batch)

    after_head = blocks(as_text=())
    head = next(after_head)

    def all_blocks(as_text: Collection[int]) -> Iterator[Table]:
        """Go on from the first block, unless it made numbers of a column that is wanted as text."""
        if all(isinstance(head.columns[k], Texts) for k in as_text):
            return itertools.chain([head], after_head)
        return blocks(as_text)

    return OpenTable(head, all_blocks)


def _file_types(
    schema: Any, fields: list[int], batches: Callable[..., Iterator[Any]], rules: Rules
) -> FileTypes:
    """Find the columns of lists and of categories. `fields` has each column's field in `schema`."""
    # Parquet itself keeps only categories that are text. pandas notes the others.
    notes = (schema.pandas_metadata or {}).get("columns", [])
    noted = {note["field_name"] for note in notes if note["pandas_type"] == "categorical"}
    list_lengths = {}
    categorical = []
    for column, k in enumerate(fields):
        if rules.column_types and (length := _list_length(schema[k], batches)):
            list_lengths[column] = length
        if schema[k].name in noted:
            categorical.append(column)
    return FileTypes(list_lengths, categorical)


def _parts(folder: Path) -> list[Path]:
    """Return the data files, with part 2 before part 10. _SUCCESS and .crc are not data."""

    def is_data(path: Path) -> bool:
        names = path.relative_to(folder).parts
        return path.is_file() and not any(name.startswith(("_", ".")) for name in names)

    def order(path: Path) -> list[str]:
        return [piece.zfill(20) for piece in re.split(r"(\d+)", path.as_posix())]

    parts = []
    for path in filter(is_data, folder.rglob("*")):
        with path.open("rb") as file:
            if file.read(4) != PARQUET_MAGIC[:4]:
                raise InputError(
                    f"{folder} is a folder, not a data file; only Parquet is read in parts, and "
                    f"{path.name} is not Parquet"
                )
        parts.append(path)
    if not parts:
        raise InputError(f"{folder} is a folder, not a data file")
    return sorted(parts, key=order)


def _dataset(folder: Path, parts: list[Path]) -> Any:
    """Open the parts as one table. A subfolder like year=2024 gives its rows a column."""
    import pyarrow.dataset

    files = [part.as_posix() for part in parts]
    layout = {"partitioning": "hive", "partition_base_dir": folder.as_posix()}
    dataset = pyarrow.dataset.dataset(files, **layout)
    schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
    for part, schema in zip(parts, schemas, strict=True):
        if set(schema.names) != set(schemas[0].names):
            raise InputError(f"{part} has other columns than {parts[0]}, so they are not one table")
    schema = pyarrow.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
    return pyarrow.dataset.dataset(files, schema, **layout)


def _list_length(field: Any, batches: Callable[..., Iterator[Any]]) -> int | None:
    """Return the length of a column's lists, if they hold numbers and are all equally long."""
    from pyarrow import compute, types

    kind = field.type
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return None
    if not (types.is_integer(kind.value_type) or types.is_floating(kind.value_type)):
        return None
    lengths: set[int] = set()
    for batch in batches(batch_size=1024, columns=[field.name]):
        lengths.update(compute.list_value_length(batch.column(0)).drop_null().to_pylist())
    return lengths.pop() if len(lengths) == 1 else None
