"""Writing the rows to label: as a table with its page, or as Label Studio's tasks with their configuration."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from greedy_core.errors import InputError
from greedy_core.labelling import label_studio
from greedy_core.labelling.cards import Card
from greedy_core.labelling.page import labelling_page
from greedy_core.labelling.question import Question
from greedy_core.readers.labels.keys import KEY
from greedy_core.readers.labels.label_columns import SUGGESTED
from greedy_core.readers.labels.label_tables import LABEL, read_label_table
from greedy_core.readers.raw import find
from greedy_core.readers.reading import Reading
from greedy_core.readers.write import SUFFIXES, check_output, replacing, write_rows
from greedy_core.readers.write_workbook import write_workbook

from ..versions.registered import refuse_to_overwrite

MOST_SHOWN = 1000  # on a page


def check_place(output: Path, data: Any, labels: Any) -> None:
    """Refuse a file that the chosen rows can't be written to, before the work of choosing them."""
    check_output(output, (*SUFFIXES, ".xlsx", ".json"))
    refuse_to_overwrite(data, output)
    refuse_to_overwrite(labels, output)
    if output.exists() and _holds_labels(output):
        raise InputError(f"{output} has labels filled in, which would be lost.\nGive -o a new name.")


def _holds_labels(path: Path) -> bool:
    with suppress(InputError):
        table, _ = read_label_table([path], Reading(), [LABEL])
        column = find(table.columns, LABEL)
        return find(table.columns, SUGGESTED) is not None and column is not None and table[column].notna().any()
    return False


def write_sheet(output: Path, model: str, table: pd.DataFrame, cards: Sequence[Card], question: Question) -> dict:
    """Write the rows, and say what was written beside them."""
    suffix = output.suffix.lower()
    if suffix == ".json":
        _write_text(output, json.dumps(label_studio.tasks_of(model, cards, question), indent=1))
        return {"configuration": _write_text(output.with_suffix(".xml"), label_studio.configuration(cards, question))}
    if suffix == ".xlsx":
        write_workbook(table, output, question.choices)
    else:
        write_rows(
            [table.drop(columns=[KEY, SUGGESTED, LABEL], errors="ignore") if suffix == ".npy" else table], output
        )
    page = labelling_page(model, cards, question, saved_as=f"{output.stem}.labelled.csv")
    return {"page": _write_text(output.with_suffix(".html"), page)}


def _write_text(path: Path, text: str) -> str:
    with replacing(path) as file:
        file.write(text.encode())
    return str(path)
