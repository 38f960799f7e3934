"""Prediction keeps a table's empty rows, and training counts whatever rows it skips."""

import numpy as np
import pandas as pd
import pytest

from greedy_core.datasets.read import read_rows
from greedy_core.readers import kept, raw
from tests.support.tables import features_of, people, prepared

TABLE = people(30).drop(columns="id")
EMPTY = [0, 7, 8, 9, 10, 11, 20]
HOLED = TABLE.mask(pd.Series(TABLE.index.isin(EMPTY)), axis=0)
SAVERS = {
    "t.csv": lambda path: HOLED.to_csv(path, index=False),
    "t.parquet": HOLED.to_parquet,
    "t.jsonl": lambda path: HOLED.to_json(path, orient="records", lines=True),
}


@pytest.fixture
def _many_chunks_and_passes(monkeypatch):
    monkeypatch.setattr(raw, "_CHUNK_CELLS", 35)
    monkeypatch.setattr(kept, "MEMORY_BYTES", 0)


@pytest.mark.usefixtures("_many_chunks_and_passes")
@pytest.mark.parametrize("name", SAVERS)
def test_empty_rows_are_predicted_but_not_trained_on(name, tmp_path):
    SAVERS[name](tmp_path / name)
    data = prepared(tmp_path, train=name, target="churned")
    assert data.train.rows == 23
    assert data.notes[0].startswith("Empty rows were skipped: 7 (such as " + name)
    assert np.array_equal(features_of(tmp_path / name, data.preprocessor), data.preprocessor.transform(HOLED))


@pytest.mark.parametrize("header", [True, False])
def test_blank_lines_and_empty_rows_at_the_end_are_no_rows(header, tmp_path):
    preprocessor = prepared(tmp_path, train=TABLE, target="churned", columns=list(TABLE)).preprocessor
    lines = HOLED.to_csv(index=False, header=header).splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:4], "", "  ", *lines[4:], *[",,,,,,"] * 5, "", ""]))
    notes = []
    rows = pd.concat(chunk for chunk, _ in read_rows([tmp_path / "new.csv"], preprocessor, notes=notes))
    assert np.array_equal(preprocessor.transform(rows), preprocessor.transform(HOLED))
    assert [note.partition(" (")[0] for note in notes] == ["Empty rows below the table were skipped: 5"]


def test_an_empty_cell_of_a_lone_column_is_a_row(tmp_path):
    preprocessor = prepared(tmp_path, train=TABLE[["income"]]).preprocessor
    (tmp_path / "new.csv").write_text('income\n1\n""\n2\n\n3\n\n')
    notes = []
    rows = pd.concat(chunk for chunk, _ in read_rows([tmp_path / "new.csv"], preprocessor, notes=notes))
    assert rows["income"].fillna("gap").tolist() == ["1", "gap", "2", "3"]
    assert notes[0].startswith("Blank lines were skipped: 1 (new.csv, line 5)")


@pytest.mark.parametrize("kept", [TABLE.index, TABLE.index.drop(EMPTY)])
def test_labels_in_order_may_count_the_empty_rows_or_not(kept, tmp_path):
    labels = (TABLE["churned"][kept] == "stayed").to_numpy(int)
    data = prepared(tmp_path, train=HOLED.drop(columns="churned"), labels=labels)
    assert data.labels.values.tolist() == labels.tolist()


def test_titles_rules_and_repeated_headers_are_named(tmp_path):
    header, *rows = TABLE.to_csv(index=False).splitlines()
    lines = ["Customers", "", header, ",".join(["----"] * 7), *rows[:9], header, *rows[9:]]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    data = prepared(tmp_path, train="t.csv", target="churned")
    assert data.digest == prepared(tmp_path, train=TABLE, target="churned").digest
    assert data.notes[:2] == [
        'Rows above the table were skipped: 1 (t.csv, "Customers").',
        "Ruled lines and repeats of the header were skipped: 2 (t.csv, row 4; t.csv, row 14).",
    ]
