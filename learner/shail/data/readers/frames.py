"""Tables whose columns have names and types: data frames, Parquet and JSON Lines."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.data.readers.blocks import ROWS_AT_ONCE, Block, Cells, Name, cell_of, text_of
from shail.data.readers.header import Header
from shail.data.readers.limits import decoding, no_steps, require_within_limits
from shail.data.readers.tables import Reading, Table
from shail.data.readers.text import lines_of
from shail_protocol.errors import LimitError, ShailError
from shail_protocol.extras import needing

MOST_BLOCK_BYTES, MOST_BLOCK_VALUES = 10**8, 10**7
"""Of one column of a Parquet file, over as many rows as are read at once."""


def is_frame(source: object) -> bool:
    return hasattr(type(source), "columns") and hasattr(source, "__len__")


def read_blocks(
    name: Name, columns: Sequence[str], blocks: Iterator[Block], reading: Reading
) -> Demonstrations:
    if not (first := next(blocks, None)):
        raise no_steps(name)
    rows = zip(*(text_of(first.column(place)[:5]) for place in range(len(columns))), strict=True)
    return Table(Header(name, columns, list(rows)), reading).read(chain([first], blocks))


def read_frame(given: Any, name: str, reading: Reading) -> Demonstrations:
    """Rows count from 0. A pandas index is a column like any other, if it has a name."""
    import narwhals

    if any(getattr(getattr(given, "index", None), "names", ())):
        given = given.reset_index(allow_duplicates=True)
    with decoding(name, "a data frame"):
        frame = narwhals.from_native(given, eager_only=True)
    require_within_limits(name, len(frame))
    is_bare = not any(isinstance(column, str) for column in frame.columns)
    columns = ["" if is_bare else str(column) for column in frame.columns]
    size = 20 * ROWS_AT_ONCE
    blocks = (_block(frame[start : start + size], start) for start in range(0, len(frame), size))
    return read_blocks(name, columns, blocks, reading)


def read_parquet(path: Path, reading: Reading) -> Demonstrations:
    with needing("datasets", "Reading Parquet"):
        from pyarrow import parquet

    with decoding(path, "a Parquet file"), path.open("rb") as source:
        metadata = parquet.read_metadata(source)
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
        size = sum(chunk.total_uncompressed_size for chunk in chunks)
        values = max((chunk.num_values for chunk in chunks), default=0)
        require_within_limits(path, metadata.num_rows, values, size)
        # Text that is repeated stays one copy.
        texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
        file = parquet.ParquetFile(source, metadata=metadata, read_dictionary=list(texts))
        names = file.schema_arrow.names
        names = ["" if name.startswith("__index_level_") else name for name in names]
        return read_blocks(path, names, _arrow_blocks(path, file), reading)


def read_json_lines(path: Path, reading: Reading) -> Demonstrations:
    """The keys of the first steps are the columns."""
    with lines_of(path) as lines:
        steps = _objects(path, lines)
        first = list(islice(steps, ROWS_AT_ONCE))
        keys = list(dict.fromkeys(key for _, step in first for key in step))

        def block(some: Sequence[tuple[int, dict[str, Any]]]) -> Block:
            numbers = [number for number, _ in some]
            return Block(
                numbers, lambda place: [cell_of(step.get(keys[place])) for _, step in some]
            )

        blocks = map(block, batched(chain(first, steps), ROWS_AT_ONCE, strict=False))
        return read_blocks(path, keys, blocks, reading)


def _objects(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            # A byte that is not UTF-8 has become an escape that JSON lacks.
            step = json.loads(line if "\\x" not in line else _with_literal_bytes(line))
            cause = f"a {type(step).__name__}"
        except (ValueError, RecursionError) as error:
            step, cause = None, str(error)[:100]
        if not isinstance(step, dict):
            raise ShailError(
                f"{path}, row {number} is no JSON object ({cause}). Put one on each line, such as "
                '{"observation": [0.5, 2], "action": 1}.'
            )
        yield number, step


def _with_literal_bytes(line: str) -> str:
    return "\\\\".join(part.replace("\\x", "\\\\x") for part in line.split("\\\\"))


def _arrow_blocks(path: Path, file: Any) -> Iterator[Block]:
    import narwhals
    from pyarrow import chunked_array

    def column(batch: Any, place: int) -> Cells:
        array = batch.column(place)
        values = array
        while hasattr(values, "value_lengths"):
            values = values.flatten()
        if hasattr(array, "dictionary"):
            indices = array.indices.to_pylist()
            texts = {
                at: cell_of(at if at is None else array.dictionary[at].as_py())
                for at in set(indices)
            }
            cells = [texts[at] for at in indices]
            size = sum(map(len, cells))
        else:
            cells, size = [], array.nbytes
        if size > MOST_BLOCK_BYTES or len(values) > MOST_BLOCK_VALUES:
            raise LimitError(
                f"In {path}, column {batch.schema.names[place]} unpacks to over "
                f"{MOST_BLOCK_BYTES:,} bytes or {MOST_BLOCK_VALUES:,} values in {len(array)} rows. "
                "Save the file without it."
            )
        return cells or _cells(narwhals.from_native(chunked_array([array]), series_only=True))

    start = 0
    for batch in file.iter_batches(ROWS_AT_ONCE, use_threads=False):
        yield Block(range(start, start := start + len(batch)), cache(partial(column, batch)))


def _block(frame: Any, start: int) -> Block:
    names = frame.columns
    return Block(
        range(start, start + len(frame)),
        cache(lambda place: _cells(frame.get_column(names[place]))),
    )


def _cells(series: Any) -> Cells:
    if series.dtype.is_numeric() and (numbers := series.to_numpy()).dtype.kind in "iuf":
        return np.asarray(numbers)
    return list(map(cell_of, series.to_list()))
