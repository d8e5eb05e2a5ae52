"""Excel and OpenDocument workbooks, with each cell as the text that people see in it."""

from datetime import datetime, time
from pathlib import Path

from synth.errors import SynthError

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_CELLS = 50_000_000


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each sheet that has any, from the sheet's first row. Hidden sheets come last."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    sheets = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            worksheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            for about in sorted(worksheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
                has_merges = path.suffix.lower() != ".ods"
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=has_merges)
                if sheet.total_height * sheet.total_width > MAX_CELLS:
                    raise SynthError(f"{path} has a sheet of over {MAX_CELLS:,} cells. Save it as CSV.")
                if rows := sheet.to_python(skip_empty_area=False):
                    sheets[about.name] = [[*map(_as_shown, row)] for row in rows]
                    _fill_down(sheets[about.name], sheet.merged_cell_ranges if has_merges else [])
    except (CalamineError, OSError) as error:
        raise SynthError(f"{path} is not a readable workbook: {error}.") from error
    return sheets


def _fill_down(rows: list[list[str]], merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A cell that is merged over several rows, as a patient's often is, belongs to each of them."""
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]


def _as_shown(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
