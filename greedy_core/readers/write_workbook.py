"""Writing rows to label as a workbook."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from .tables.spelling import spell
from .write import replacing

WIDEST = 60  # characters
_AS_TEXT = {"strings_to_formulas": False, "strings_to_urls": False, "strings_to_numbers": False, "in_memory": True}


def write_workbook(table: pd.DataFrame, path: Path, choices: Sequence[str]) -> None:
    """Every cell is text, so that it is saved again as it is. The last column offers the `choices`."""
    import xlsxwriter

    with replacing(path) as file, xlsxwriter.Workbook(file, _AS_TEXT) as workbook:
        sheet = workbook.add_worksheet("to label")
        text = workbook.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        heading = workbook.add_format({"bold": True, "bottom": 1})
        for column, (name, cells) in enumerate(table.items()):
            written = ["" if pd.isna(cell) else spell(cell) for cell in cells]
            sheet.set_column(column, column, min(WIDEST, 2 + max(14, *map(len, [str(name), *written]))), text)
            sheet.write_string(0, column, str(name), heading)
            for row, cell in enumerate(written, start=1):
                if cell:
                    sheet.write_string(row, column, cell, text)
        last = table.shape[1] - 1
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), last)
        if choices:
            listing = workbook.add_worksheet("choices")
            listing.hide()
            for row, choice in enumerate(choices):
                listing.write_string(row, 0, choice)
            offer = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}", "show_error": False}
            sheet.data_validation(1, last, len(table), last, offer)
