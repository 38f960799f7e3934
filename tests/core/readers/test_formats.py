"""Workbooks, JSON Lines and Parquet's own kinds of column give what the plain table gives."""

import datetime
import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.readers import raw
from greedy_core.readers.reading import Reading
from greedy_core.readers.source import Source
from greedy_core.readers.tables.header import Expected
from greedy_core.readers.write import save_raw
from tests.support.tables import features_of, people, prepared
from tests.support.workbooks import save_workbook, sheet

TABLE = people(70)
VECTORS = np.random.default_rng(0).normal(size=(70, 3))


def table_in(path, *names):
    return pd.concat(Source([path], Reading(), Expected(names)))


def assert_reads_as_the_csv(folder, name):
    data, clean = (prepared(folder, train=train, id="id", target="churned") for train in (name, TABLE))
    assert (data.digest, data.test_digest) == (clean.digest, clean.test_digest)
    return data


def test_a_workbook_is_the_sheet_that_holds_the_table(tmp_path):
    typed = TABLE.assign(joined=TABLE["joined"].map(datetime.date.fromisoformat)).astype(object)
    rows = [[], ["Customers"], list(TABLE), *typed.where(typed.notna(), None).to_numpy().tolist()]
    sheets = {"Blank": "", "Notes": sheet([["hello"]]), "Data": sheet([None, *row] for row in rows)}
    save_workbook(tmp_path / "t.xlsx", sheets)
    notes = " ".join(assert_reads_as_the_csv(tmp_path, "t.xlsx").notes)
    assert 't.xlsx, "Notes"' in notes and 't.xlsx, "Customers"' in notes
    assert table_in(tmp_path / "t.xlsx").index[0] == 4


def with_last_cell(path, cell, **options):
    """A table that starts at B2, on the second sheet."""
    rows = [[], [None, "id", "total"], [None, 1, 10], [None, 2, cell]]
    save_workbook(path, {"Notes": sheet([[b"><f>1+1</f>"]]), "Data": sheet(rows)}, **options)
    return path


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        (b"><f>B4*10</f>", "", "formula has no stored value"),
        (b"><f>B4*10</f><v/>", "", "formula has no stored value"),
        (b"><f>B4*10</f><v>0</v>", '<calcPr fullCalcOnLoad="1"/>', "formula has no stored value"),
        (b't="e"><f>#REF!*10</f><v>#REF!</v>', "", "shows the error #REF!"),
    ],
)
def test_a_cell_with_no_true_value_is_refused_unless_its_column_is_ignored(cell, settings, message, tmp_path):
    path = with_last_cell(tmp_path / "t.xlsx", cell, settings=settings)
    with pytest.raises(InputError, match=f'row 4, column "total": the cell.* {message}'):
        table_in(path)
    assert len(pd.concat(Source([path], Reading(), Expected(ignored=["total"])))) == 2


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (b"><f>B4*10</f><v>20</v>", "20"),
        (b"><f>B4*0</f><v>0</v>", "0"),
        (b't="str"><f>""</f><v></v>', "gap"),
        (b't="e"><f>NA()</f><v>#N/A</v>', "gap"),
    ],
)
def test_a_formula_gives_its_stored_value(cell, value, tmp_path):
    assert table_in(with_last_cell(tmp_path / "t.xlsx", cell))["total"].fillna("gap").tolist() == ["10", value]


def test_a_merged_cell_gives_its_value_to_each_of_its_rows(tmp_path):
    rows = [[], ["kind", "size"], ["cat", 1], [None, 2], [None, 3], [None, 4], ["dog", 5], [None, 6]]
    save_workbook(tmp_path / "t.xlsx", {"a": sheet([None, *row] for row in rows)}, merged=["B3:B5", "B7:B8"])
    assert table_in(tmp_path / "t.xlsx")["kind"].fillna("gap").tolist() == ["cat", "cat", "cat", "gap", "dog", "dog"]


def test_a_table_that_goes_on_in_another_sheet_is_refused(tmp_path):
    sheets = {"May": sheet([["kind", "size"], ["cat", 1]]), "Template": sheet([["kind", "size"]])}
    save_workbook(tmp_path / "t.xlsx", sheets)
    assert len(table_in(tmp_path / "t.xlsx")) == 1
    save_workbook(tmp_path / "t.xlsx", sheets | {"June": sheet([["Size", "Kind"], [2, "dog"]])})
    with pytest.raises(InputError, match='the sheets "May", "June" have the same columns'):
        table_in(tmp_path / "t.xlsx")


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", TABLE.to_csv())


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.parquet", TABLE.to_parquet),
        ("t.zip", zipped),
        ("t.npz", lambda path: np.savez(path, VECTORS)),
        ("t.xlsx", lambda path: with_last_cell(path, 20)),
    ],
)
def test_files_that_cannot_be_joined_are_refused_if_they_were(name, save, tmp_path):
    save(path := tmp_path / name)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(InputError, match="several files joined end to end"):
        table_in(path)


def test_a_parquet_page_must_match_its_checksum(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"x": VECTORS[:, 0]}), path, compression="none", write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(VECTORS[9, 0].tobytes(), bytes(8)))
    with pytest.raises(InputError, match="truncated or damaged"):
        table_in(path)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ('{"age": 1}\n\ufeff{"Age": 2}', {"age": ["1", "2"]}),
        ('{"T": 1, "t": 2}', {"T": ["1"], "t": ["2"]}),
        (f'{{"id": 1.0}}\n{{"id": {2**60 + 1}}}', {"id": ["1", str(2**60 + 1)]}),
        (r'{"face": "\ud83d\ude00"}', {"face": ["😀"]}),
    ],
)
def test_json_lines_keep_each_value_whole_and_in_its_column(text, columns, tmp_path):
    (tmp_path / "t.jsonl").write_bytes(text.encode())
    assert table_in(tmp_path / "t.jsonl").to_dict("list") == columns


def test_json_lines_may_leave_out_their_gaps(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_CELLS", 24)
    lines = [row.dropna().to_json() for _, row in TABLE.iterrows()]
    (tmp_path / "t.jsonl.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode("utf-8-sig")))
    assert_reads_as_the_csv(tmp_path, "t.jsonl.gz")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": ', "t.jsonl, row 2: the line can't be read as a JSON record"),
        ("t.jsonl", '[{"a": 1}]', "it holds a list"),
        ("t.jsonl", '{"a": 1, "a": 2}', 'the key "a" twice'),
        ("t.jsonl", "[" * 100_000, "recursion"),
        ("t.jsonl", r'{"a": "\ud83d"}', "row 1.*half of a character"),
        ("t.json", '{"a": 1}', r"name it \.jsonl"),
        ("t.xlsx", "a,b\n1,2\n", "t.xlsx is truncated or damaged"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_not_the_format_is_refused(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        table_in(tmp_path / name)


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_long_ids_keep_their_digits_beside_a_gap(name, tmp_path):
    pq.write_table(pa.table({"id": [2**60 + 1, None, 2**60 + 3], "x": [1, 2, 3]}), tmp_path / "t.parquet")
    (tmp_path / "t.jsonl").write_text(f'{{"id": {2**60 + 1}}}\n{{"x": 2}}\n{{"id": {2**60 + 3}}}\n')
    assert [int(value) for value in table_in(tmp_path / name)["id"].dropna()] == [2**60 + 1, 2**60 + 3]


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float64(), 3), pa.large_list(pa.float64())])
def test_lists_of_one_length_are_that_many_numbers(kind, tmp_path):
    pq.write_table(pa.table({"v": pa.array(VECTORS.tolist(), kind)}), tmp_path / "t.parquet")
    data = prepared(tmp_path, train="t.parquet", test_fraction=0)
    assert data.preprocessor.columns == ["v[0]", "v[1]", "v[2]"]
    assert data.digest == prepared(tmp_path, train=pd.DataFrame(VECTORS, columns=list("abc")), test_fraction=0).digest
    assert np.array_equal(features_of(tmp_path / "t.parquet", data.preprocessor), data.train.head(70))

    frame = pd.read_parquet(tmp_path / "t.parquet")
    assert np.array_equal(data.preprocessor.transform(data.preprocessor.rows(frame)), data.train.head(70))
    assert prepared(tmp_path, train=save_raw(frame, tmp_path, "saved").name, test_fraction=0).digest == data.digest

    pd.DataFrame({"v": [[1.0, 2.0, 3.0, 4.0]]}).to_parquet(tmp_path / "longer.parquet")
    with pytest.raises(InputError, match=r'row 1, column "v": the cell has 4 values.* have 3'):
        list(read_rows([tmp_path / "longer.parquet"], data.preprocessor))


def test_lists_of_many_lengths_are_refused_unless_ignored(tmp_path):
    TABLE.assign(v=[[1.0] * (1 + row % 3) for row in range(70)]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r'row 2, column "v": the cell has 2 values.*type ignore'):
        prepared(tmp_path, train="t.parquet")
    data = prepared(tmp_path, train="t.parquet", id="id", types={"v": "ignore"})
    assert np.array_equal(features_of(tmp_path / "t.parquet", data.preprocessor), data.preprocessor.transform(TABLE))


def test_an_index_of_serial_numbers_can_be_the_id(tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, pd.RangeIndex(10, 16, 2, name="id")).to_parquet(tmp_path / "t.parquet")
    assert table_in(tmp_path / "t.parquet", "id")["id"].tolist() == [10, 12, 14]


def test_sparks_last_day_does_not_wrap_round(tmp_path):
    last = datetime.datetime(9999, 12, 31)
    pq.write_table(pa.table({"until": [last]}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert table_in(tmp_path / "t.parquet")["until"].tolist() == [last]


def test_names_that_differ_only_in_case_are_two_columns(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.csv").write_text("T,t,x\n1,2,3\n")
    (tmp_path / "parts/b.csv").write_text("t,T,X\n20,10,30\n")
    assert table_in(tmp_path / "parts").to_dict("list") == {"T": ["1", "10"], "t": ["2", "20"], "x": ["3", "30"]}
