"""What a colleague does with a file of rows to label."""

from contextlib import suppress

import pandas as pd
import xlsxwriter


def fill_csv(path, label_of):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table["label"] = [label_of(line) for line in table.to_dict("records")]
    table.to_csv(path, index=False)
    return table


def fill_workbook(path, label_of):
    """Fill it in, sort it by label, add remarks, and save it with all that looks like a number or a date made one."""
    table = pd.read_excel(path, dtype=str, engine="calamine", keep_default_na=False)
    table["label"] = [label_of(line) for line in table.to_dict("records")]
    table = table.sort_values("label", ascending=False).assign(remarks="checked")
    with xlsxwriter.Workbook(path, {"default_date_format": "m/d/yy h:mm", "strings_to_formulas": False}) as workbook:
        sheet = workbook.add_worksheet()
        for row, cells in enumerate([table.columns, *table.to_numpy()]):
            sheet.write_row(row, 0, map(_as_a_spreadsheet_has_it, cells))
    return table


def _as_a_spreadsheet_has_it(cell):
    with suppress(ValueError):
        return float(f"{float(cell):.6g}")
    with suppress(ValueError):
        return pd.Timestamp.fromisoformat(cell).to_pydatetime()
    return cell
