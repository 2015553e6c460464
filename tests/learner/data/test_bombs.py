"""Small files that unpack to too much are refused at once, under a cap on memory and time."""

import bz2
import gzip
import json
import lzma
import subprocess
import sys
from compression import zstd
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

HEADER, ROW = b"x,action\n", b"1,0\n"
TOO_MANY = 11 * 10**6
LOAD = """
import json, pathlib, resource, sys, types
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import shail
from shail_protocol.environment import Environment, Feature

world = Environment("w", features=(Feature("x"),), actions=("a", "b"), horizon=1, max_batch=1)
messages = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        shail.load_demonstrations(path, types.SimpleNamespace(environment=world))
    except shail.ShailError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""
SHEET = """<office:document-content xmlns:office="o" xmlns:table="t"><office:body>
<office:spreadsheet><table:table table:name="Log">
<table:table-row table:number-rows-repeated="1000000">
<table:table-cell office:value-type="float" office:value="1" table:number-columns-repeated="16000"/>
</table:table-row></table:table></office:spreadsheet></office:body></office:document-content>"""


def write_bombs(folder):
    """Gives what each must be refused for."""
    pairs = "limit of 10,000,000 pairs"
    for end, module in ("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd):
        packed = module.compress(HEADER) + module.compress(ROW * 10**4) * 10**4
        (folder / f"rows.csv.{end}").write_bytes(packed)
        yield f"rows.csv.{end}", pairs
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(b'{"x":1,"action":0}\n' * 10**4) * 10**4)
    yield "a.jsonl.gz", pairs
    (folder / "line.csv.gz").write_bytes(gzip.compress(b"1" * 10**6) * 5000)
    yield "line.csv.gz", "a line of 10,000,000"
    with ZipFile(folder / "a.zip", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", HEADER + ROW * TOO_MANY)
    yield "a.zip", pairs

    for corner in "XFD1048576", "CA1048576":  # calamine refuses the first, and dies of the second.
        book = openpyxl.Workbook()
        book.active["A1"] = book.active[corner] = 1
        book.save(folder / f"{corner}.xlsx")
        yield f"{corner}.xlsx", "to unpack"
    with ZipFile(folder / "repeated.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", SHEET)
    yield "repeated.ods", "to unpack"

    zeros = np.zeros(TOO_MANY, np.int8)
    parquet.write_table(pa.table({"x": zeros}), folder / "rows.parquet")
    yield "rows.parquet", pairs
    texts = pa.DictionaryArray.from_arrays(zeros[:5000], ["1" * 10**6])
    parquet.write_table(pa.table({"x": texts, "action": zeros[:5000]}), folder / "texts.parquet")
    yield "texts.parquet", "unpacks to over"
    lists = pa.ListArray.from_arrays([0, TOO_MANY], zeros)
    parquet.write_table(pa.table({"obs": lists, "action": [0]}), folder / "lists.parquet")
    yield "lists.parquet", "unpacks to over"

    np.lib.format.open_memmap(folder / "rows.npy", "w+", np.int8, (TOO_MANY, 2))
    yield "rows.npy", pairs
    np.lib.format.open_memmap(folder / "wide.npy", "w+", np.int8, (1, TOO_MANY))
    yield "wide.npy", "columns"
    with Path(folder, "promise.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
        np.lib.format.write_array_header_1_0(file, header)
    yield "promise.npy", "is damaged"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux keeps to the cap on memory.")
def test_each_is_refused(tmp_path):
    causes = dict(write_bombs(tmp_path))
    done = subprocess.run([sys.executable, "-c", LOAD, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    messages = json.loads(done.stdout)
    assert {
        n: messages.get(n) for n, cause in causes.items() if cause not in messages.get(n, "")
    } == {}
