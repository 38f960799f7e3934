"""Writes the least of an .xlsx file that a reader needs, since nothing that we depend on writes workbooks."""

import datetime
import zipfile
from xml.sax.saxutils import escape

MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
LINKS = '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{}</Relationships>'
STYLES = f'<styleSheet {MAIN}><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs></styleSheet>'


def cell(place, value):
    if isinstance(value, bytes):  # the rest of the cell's XML, from its attributes on
        return f'<c r="{place}" {value.decode()}</c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, datetime.date):
        return f'<c r="{place}" s="1"><v>{(value - datetime.date(1899, 12, 30)).days}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'


def sheet(rows):
    lines = []
    for number, row in enumerate(rows, start=1):
        cells = [cell(f"{chr(ord('A') + position)}{number}", value) for position, value in enumerate(row)]
        lines.append(f'<row r="{number}">{"".join(cells)}</row>')
    return "".join(lines)


def save_workbook(path, sheets, shared=(), merged=(), settings=""):
    """`sheets` maps each name to the XML of its rows, and `shared` holds the texts that cells may refer to.

    `merged` lists ranges such as "A2:A4", and `settings` is more XML for the workbook itself.
    """
    names = [f'<sheet name="{name}" sheetId="{n + 1}" r:id="s{n}"/>' for n, name in enumerate(sheets)]
    links = [
        f'<Relationship Id="s{n}" Type="{OFFICE}/worksheet" Target="worksheets/{n}.xml"/>' for n in range(len(sheets))
    ]
    book = f'<Relationship Id="b" Type="{OFFICE}/officeDocument" Target="xl/workbook.xml"/>'
    contents = f"<sheets>{''.join(names)}</sheets>{settings}"
    parts = {
        "_rels/.rels": LINKS.format(book),
        "xl/workbook.xml": f'<workbook {MAIN} xmlns:r="{OFFICE}">{contents}</workbook>',
        "xl/_rels/workbook.xml.rels": LINKS.format("".join(links)),
        "xl/styles.xml": STYLES,
        "xl/sharedStrings.xml": f"<sst {MAIN}>{''.join(f'<si><t>{text}</t></si>' for text in shared)}</sst>",
    }
    ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    merges = f"<mergeCells>{ranges}</mergeCells>" if merged else ""
    for n, rows in enumerate(sheets.values()):
        parts[f"xl/worksheets/{n}.xml"] = f"<worksheet {MAIN}><sheetData>{rows}</sheetData>{merges}</worksheet>"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
