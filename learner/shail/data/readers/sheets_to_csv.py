"""A script that writes a workbook's sheets as 0.csv, 1.csv, ... and prints their names as JSON.

A tiny workbook can ask for gigabytes, and calamine aborts its process when memory runs out. So it
runs in one of its own, with limits, which imports nothing of shail.

Arguments: the workbook, a folder, the most bytes of memory, the most bytes of a file, and
optionally the one sheet to write.
"""

import csv
import json
import sys
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def main(workbook: str, folder: str, memory: str, size: str, wanted: str = "") -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for kind, most in (resource.RLIMIT_DATA, memory), (resource.RLIMIT_FSIZE, size):
            if not 0 <= resource.getrlimit(kind)[0] < int(most):
                resource.setrlimit(kind, (int(most), int(most)))
    book = CalamineWorkbook.from_path(workbook)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted:
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == wanted.casefold()]
    else:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    for number, name in enumerate(names):
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        with Path(folder, f"{number}.csv").open("w", newline="", encoding="utf-8") as file:
            if sheet.start:
                rows = sheet.iter_rows(preserve_errors=True)
                csv.writer(file).writerows(map(_text, row) for row in rows)
    print(json.dumps({"written": names, "all": [sheet.name for sheet in sheets]}))


def _text(cell: object) -> str:
    """On one line, so that rows keep their numbers. A whole number has no decimal mark."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return " ".join(str(getattr(cell, "value", cell)).splitlines())


if __name__ == "__main__":
    main(*sys.argv[1:])
