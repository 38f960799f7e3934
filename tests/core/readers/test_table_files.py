"""A table saved another way gives the same result, or a message that names the cause."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from greedy_core.datasets.read import read_rows
from greedy_core.errors import InputError
from greedy_core.readers import limits, raw
from tests.support.tables import features_of, people, prepared

TABLE = people(120)
CSV = TABLE.to_csv(index=False)
HEADER, *ROWS = CSV.splitlines()


def dates(form):
    return TABLE.assign(joined=pd.to_datetime(TABLE["joined"]).dt.strftime(form)).to_csv(index=False)


SAME = {
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "byte order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 30),
    "spaces around cells": TABLE.to_csv(index=False, sep=";").replace(";", " ; "),
    "upper-case header": "\n".join([HEADER.upper(), *ROWS]),
    "empty rows": "\n".join([HEADER, "", *ROWS[:5], "  ", *ROWS[5:], "", ",,,,,,,"]),
    "title": "Customers, 2024\n\n" + CSV,
    "padded title": "Customers,,,,,,,\nExported,2024-01-01,,,,,,\n,,,,,,,\n" + CSV,
    "title and doubled returns": ("Customers\n\n" + CSV).replace("\n", "\r\r\n"),
    "joined files": "\n".join([HEADER, *ROWS[:9], '\ufeff"' + HEADER.upper().replace(",", '","') + '"', *ROWS[9:]]),
    "column order": TABLE[TABLE.columns[::-1]].to_csv(index=False),
    "trailing separator": CSV.replace("\n", ",\n"),
    "gaps spelled": TABLE.to_csv(index=False, na_rep="N/A"),
    "flags spelled": TABLE.assign(active=TABLE["active"] == "yes").to_csv(index=False),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "month named": dates("%d %b %Y"),
    "compact dates": dates("%Y%m%d"),
    "midnight": dates("%Y-%m-%dT00:00:00Z"),
    "named zone": dates("%a %b %d %Y 02:00:00 GMT+0200"),
    "decimal comma": TABLE.to_csv(index=False, sep=";", decimal=","),
    "money": TABLE.assign(income=TABLE["income"].map("${:,}".format), gain=TABLE["gain"].map("{:,}".format)).to_csv(
        index=False
    ),
}


def result(data):
    return data.digest, data.labels.values.tolist(), data.test_digest


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """With no id, the split follows the cells, so it must not depend on their spelling either."""
    return prepared(tmp_path_factory.mktemp("clean"), train=TABLE, target="churned", types={"id": "ignore"})


def assert_same(path, clean, **settings):
    data = prepared(path.parent, train=path.name, target="churned", types={"id": "ignore"}, **settings)
    assert result(data) == result(clean)
    return data


@pytest.mark.parametrize("name", SAME)
def test_another_spelling_trains_and_predicts_the_same(name, clean, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(SAME[name].encode())
    data = assert_same(path, clean)
    assert np.array_equal(features_of(path, clean.preprocessor), clean.preprocessor.transform(TABLE))
    assert np.array_equal(data.preprocessor.transform(data.sample("test").raw), clean.test.head(99))


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("table.csv", CSV)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv.gz", lambda path: path.write_bytes(gzip.compress(CSV.encode()))),
        ("t.csv.bz2", lambda path: path.write_bytes(bz2.compress(CSV.encode()))),
        ("t.csv.xz", lambda path: path.write_bytes(lzma.compress(CSV.encode()))),
        ("t.csv.zst", lambda path: path.write_bytes(pa.compress(CSV.encode(), "zstd", asbytes=True))),
        ("t.zip", zipped),
        ("it's [1].csv", lambda path: path.write_bytes(CSV.encode())),
        ("t.parquet", lambda path: TABLE.assign(joined=pd.to_datetime(TABLE["joined"])).to_parquet(path)),
    ],
)
def test_other_containers(name, save, clean, tmp_path):
    save(tmp_path / name)
    assert_same(tmp_path / name, clean)


@pytest.mark.parametrize("location", ["parts", "parts/*"])
def test_many_files_in_small_chunks_equal_one(location, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_CELLS", 200)
    (folder := tmp_path / "parts").mkdir()
    TABLE[:50].to_csv(folder / "a.csv", index=False)
    TABLE[50:][TABLE.columns[::-1]].rename(columns=str.title).to_parquet(folder / "b.parquet")
    (folder / "_SUCCESS").touch()
    assert result(prepared(tmp_path, train=location, target="churned", types={"id": "ignore"})) == result(clean)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_can_be_set(encoding, clean, tmp_path):
    (path := tmp_path / "table.csv").write_bytes(CSV.encode(encoding))
    with pytest.raises(InputError, match=r"data\.encoding"):
        assert_same(path, clean)
    assert_same(path, clean, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join([HEADER, "no.,day,EUR,EUR,count,,,", *ROWS]), r'row 2, column "joined".*units'),
        (CSV.replace(str(TABLE["income"][6]), "12 k"), r'row 8, column "income": "12 k" is not a number.*data.missing'),
        (TABLE.to_csv(index=False, decimal=","), "decimal comma"),
        (TABLE.assign(joined=["01/02/2024", "03/04/2024"] * 60).to_csv(index=False), "day first or month first"),
        (TABLE.assign(joined=["13/02/2024", "02/13/2024"] * 60).to_csv(index=False), "is written month first"),
        (CSV[:-30], "row 121: the row has fewer cells.*truncated"),
        (CSV.replace('"', ""), "more cells"),
        (CSV + "Total,,1,2,3,,,\n", "row 122: this is a row of totals"),
        ('id,churned\n1,a\n2,"b\n3,a\n4,b\n', "line 3: a quote is not closed"),
        ('id,churned\n1,a\n2,"b', "line 3: a quote is not closed"),
        ("id,churned\n1,a\n2,b,,c\n3,a\n", "row 3: the row has more cells"),
        ("id,churned\n1,a\nchurned,id\nb,2\n", "row 3: the header is repeated with its columns in another order"),
        (CSV[:2000] + "\0" * 512 + CSV[2512:], r"line \d+: the text has a run of NUL bytes"),
        (CSV.replace("visits", "income"), "have the same name"),
        (CSV.replace("churned", "churn"), 'no column "churned".*Did you mean "churn"'),
        (CSV.replace("Lyon", "x" * (limits.CELL_CHARACTERS + 1), 1), "the limit is 100,000"),
        (CSV.replace("Lyon", "x" * limits.LINE_BYTES, 1), "over the limit"),
        (",".join(f"c{n}" for n in range(limits.COLUMNS + 1)), "the limit is 10,000"),
        (HEADER, "no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_names_its_cause(text, message, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, train="table.csv", target="churned", types={"id": "ignore"}, test_fraction=0)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet"])
def test_a_truncated_container_is_refused(name, tmp_path):
    whole = gzip.compress(CSV.encode()) if name.endswith("gz") else TABLE.to_parquet()
    (tmp_path / name).write_bytes(whole[:-100])
    with pytest.raises(InputError, match="truncated"):
        prepared(tmp_path, train=name)


@pytest.mark.parametrize("naming", [{"target": 8, "id": 1}, {"target": "churned", "id": "id", "columns": list(TABLE)}])
def test_a_file_with_no_header_keeps_its_first_row(naming, tmp_path):
    TABLE.to_csv(tmp_path / "train.data", index=False, header=False)
    TABLE.drop(columns="churned")[:1].to_csv(tmp_path / "new.data", index=False, header=False)
    data = prepared(tmp_path, train="train.data", test_fraction=0, **naming)
    assert data.train.rows == len(TABLE)
    assert data.target.classes == ("left", "stayed")
    assert np.array_equal(features_of(tmp_path / "new.data", data.preprocessor), data.train.head(1))


def test_ids_and_odd_names_come_back_as_written(tmp_path):
    name = 'x"); drop table t; --'
    data = prepared(tmp_path, train=TABLE.rename(columns={"income": name}), id="ID", target="churned")
    [(rows, _)] = read_rows([tmp_path / "train.csv"], data.preprocessor)
    assert data.preprocessor.ids(rows)[7] == "0007"
    assert name in data.preprocessor.columns
