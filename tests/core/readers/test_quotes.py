"""Whatever quotes a text table holds, every cell is read whole, or the line is named in a refusal."""

import csv
import io
import random

import pandas as pd
import pytest

from greedy_core.errors import InputError
from greedy_core.readers import limits
from greedy_core.readers.reading import Reading
from greedy_core.readers.source import Source
from greedy_core.readers.tables import text_rows
from greedy_core.readers.tables.header import Expected

NAMES = ["id", "text", "label"]
PIECES = ["word", "é", " ", ",", ", ", "\t", ";", '"', '""', "\\", "\n", "\r\n", "\u2028"]


def rows_in(path, text):
    path.write_bytes(text.encode())
    return pd.concat(Source([path], Reading(), Expected(NAMES))).fillna("").to_numpy().tolist()


def rows_of(texts):
    return [[str(number), text, "yes"] for number, text in enumerate(texts)]


def joined(rows, separator, columns=(0, 1, 2)):
    """The table as a program writes it that pays no regard to quotes."""
    return "".join(separator.join(row[column] for column in columns) + "\n" for row in [NAMES, *rows])


def written(rows, **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([NAMES, *rows])
    return stream.getvalue()


def random_texts(seed, pieces):
    draw = random.Random(seed)
    return ["".join(draw.choices(pieces, k=draw.randrange(6))) for _ in range(300)]


@pytest.fixture(params=["one part", "many parts"])
def _parts(request, monkeypatch):
    if request.param == "many parts":
        monkeypatch.setattr(text_rows, "_PART_CHARACTERS", 40)
        monkeypatch.setattr(limits, "LINE_BYTES", 100)


@pytest.mark.parametrize("columns", [(0, 1, 2), (1, 2), (0, 1)])
@pytest.mark.parametrize("between", [0, 1, 100])
def test_a_tsv_keeps_the_rows_between_two_stray_quotes(columns, between, tmp_path):
    rows = rows_of(["first", '"Well, I said', *["plain"] * between, 'and that was that"', "last"])
    found = rows_in(tmp_path / "t.tsv", joined(rows, "\t", columns))
    assert found == [[row[column] for column in columns] for row in rows]


@pytest.mark.parametrize(("name", "separator", "columns"), [("t.csv", ",", (0, 1, 2)), ("t.txt", "\t", (1,))])
@pytest.mark.parametrize("between", [0, 100])
def test_other_tables_name_the_line_of_a_stray_quote(name, separator, columns, between, tmp_path):
    rows = rows_of(["first", '"Well I said', *["plain"] * between, 'and that was that"', "last"])
    with pytest.raises(InputError, match="line 3: a quote opens a cell, and the rows below fall into it"):
        rows_in(tmp_path / name, joined(rows, separator, columns))


@pytest.mark.usefixtures("_parts")
def test_a_stray_quote_is_found_among_cells_that_are_rightly_quoted(tmp_path):
    rows = rows_of([*['"one, two"'] * 50, '"Well', "plain", 'that was that"'])
    with pytest.raises(InputError, match="line 52: a quote opens a cell"):
        rows_in(tmp_path / "t.csv", joined(rows, ","))


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("text", ['"Best" product ever', '"Best" or "worst"', 'a 5" disk', '"She said "no" twice"'])
def test_quotes_that_enclose_no_cell_are_part_of_its_text(separator, text, tmp_path):
    rows = rows_of(["first", text, "last"])
    assert rows_in(tmp_path / "t.csv", joined(rows, separator)) == rows


def test_an_inner_quote_may_follow_a_backslash(tmp_path):
    text = 'id,text,label\n0,"She said \\"no, no\\"",yes\n1,"C:\\",yes\n'
    assert rows_in(tmp_path / "t.csv", text) == rows_of(['She said "no, no"', "C:\\"])


@pytest.mark.parametrize(
    "text",
    [
        'id,text\n1,"Dear Ann\nthanks, and bye"\n',
        'text,label\n"Roses are red,\nviolets are blue,\nsugar is sweet,\nand so are you",yes\n',
        'text\n"Dear Ann\nthanks"\n',
        'id,"te\nxt",label\n1,a,b\n',
    ],
)
def test_a_cell_may_hold_several_lines(text, tmp_path):
    assert rows_in(tmp_path / "t.csv", text) == list(csv.reader(io.StringIO(text)))[1:]


@pytest.mark.usefixtures("_parts")
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_whatever_pythons_csv_writes_comes_back(separator, quoting, tmp_path):
    rows = rows_of(random_texts(0, PIECES))
    assert rows_in(tmp_path / "t.csv", written(rows, delimiter=separator, quoting=quoting)) == rows


def test_the_fast_path_gives_the_same_cells(tmp_path, monkeypatch):
    text = written(rows_of(random_texts(1, [piece for piece in PIECES if "\n" not in piece])))
    assert text_rows._by_arrow(text, ",", 3) is not None
    fast = rows_in(tmp_path / "t.csv", text)
    monkeypatch.setattr(text_rows, "_by_arrow", lambda *_: None)
    assert rows_in(tmp_path / "t.csv", text) == fast
