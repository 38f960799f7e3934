"""Reading what Label Studio exports of the tasks that `to-label` wrote: as JSON, JSON-MIN or CSV."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import InputError
from ..notes import Notes
from ..opening import readable
from ..tables.spelling import spell
from .tags import SEPARATOR

ROW = "greedy_row"  # the field that names a task's row. Label Studio overwrites such fields as `id`
CHOICE = "label"  # the names of the controls
NEW_LABEL = "new_label"  # which is typed, and takes the place of any choice
NEW_TAGS = "new_tags"  # which are added to the choices
_CONTROLS = [CHOICE, NEW_LABEL, NEW_TAGS]
_COLUMNS = [ROW, *_CONTROLS, "updated_at"]


def read_export(path: Path, notes: Notes) -> pd.DataFrame:
    """A line for each task, as in the CSV export. It has the latest annotation that was not cancelled."""
    with readable(path):
        content = path.read_bytes()
    try:
        lines = [_line(task, path, notes) for task in json.loads(content)]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(
            f"{path.name}: a .json file of labels must be Label Studio's export of the tasks that `to-label` wrote. "
            "Save other labels as CSV."
        ) from None
    return pd.DataFrame(lines, range(1, len(lines) + 1), _COLUMNS, object)


def _line(task: dict[str, Any], path: Path, notes: Notes) -> list[Any]:
    if "data" not in task:
        return [task[ROW], *map(task.get, _COLUMNS[1:])]
    given = [found for found in task.get("annotations", []) if found["result"] and not found.get("was_cancelled")]
    given.sort(key=lambda found: str(found.get("updated_at")))
    answers = [{part["from_name"]: part["value"] for part in found["result"]} for found in given] or [{}]
    if any(answer != answers[-1] for answer in answers):
        notes.tally("Tasks whose annotations differ got the latest", examples=[f"{path.name}, task {task.get('id')}"])
    return [task["data"][ROW], *map(answers[-1].get, _CONTROLS), None]


def as_label_table(export: pd.DataFrame, name: str) -> pd.DataFrame:
    """The columns that name each row, and its label. A flat export has a line for each annotation."""
    export = export[export[ROW].notna()].reindex(columns=_COLUMNS)
    labels = [_label(*map(_values, answers)) for answers in export[_CONTROLS].to_numpy()]
    export = export.assign(**{CHOICE: labels}).sort_values("updated_at", kind="stable", na_position="first")
    is_superseded = export[CHOICE].notna() & export[ROW].where(export[CHOICE].notna()).duplicated(keep="last")
    export = export[~is_superseded].sort_index()
    try:
        table = pd.DataFrame(list(map(json.loads, export[ROW])), export.index, dtype="string")
    except (ValueError, TypeError):
        raise InputError(f'{name}: the column "{ROW}" has been changed. Export the tasks again.') from None
    return table.assign(**{CHOICE: export[CHOICE].astype("string")})


def _label(chosen: list[str], new_label: list[str], new_tags: list[str]) -> str | None:
    return SEPARATOR.join(new_label or [*chosen, *new_tags]) or None


def _values(answer: Any) -> list[str]:
    """The choices, the text or the number in an answer, however deep. A flat export may write it as JSON."""
    if isinstance(answer, str) and answer.startswith(('{"', '[{"', '["')):
        return _values(json.loads(answer))
    if isinstance(answer, dict):
        return _values([answer.get(key) for key in ("choices", "text", "number")])
    if isinstance(answer, list):
        return [value for part in answer for value in _values(part)]
    return [] if pd.isna(answer) else [spell(answer)]
