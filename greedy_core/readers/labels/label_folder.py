"""Several files of labels, which are applied one after another. A later name corrects an earlier one."""

from collections.abc import Sequence
from pathlib import Path

from ..files import is_aside
from ..folders import as_people_sort, files_under, is_hidden
from ..source import Source
from .label_files import LabelFile
from .label_tables import read_label_table
from .stretches import Stretches, has_stretches
from .timed_labels import TimedLabels
from .timing import Timing

AnyLabels = LabelFile | Stretches | TimedLabels


def label_files_in(paths: Sequence[Path] | None) -> list[Path]:
    """The files of labels in these places, in order. There may be none yet."""
    inside = {file: file.relative_to(path) for path in paths or () for file in files_under([path])}
    if list(inside) == paths and len(inside) == 1:
        return list(inside)
    files = [file for file, relative in inside.items() if not is_hidden(relative) and _may_hold_labels(file, relative)]
    return sorted(files, key=as_people_sort)


def _may_hold_labels(file: Path, relative: Path) -> bool:
    """Beside its rows, `to-label` writes a page, or Label Studio's configuration."""
    suffix = file.suffix.lower()
    return suffix == ".json" or not (suffix == ".xml" or is_aside(file, relative))


def open_labels(
    files: Sequence[Path], source: Source, id_column: str | None, target: str | None, timing: Timing | None
) -> list[AnyLabels]:
    """Files that go by the order of the rows are parts of one list, which comes first."""
    if source.has_a_row_per_frame:
        return [TimedLabels([file], source.reading, target, source.recordings) for file in files]
    opened: list[AnyLabels] = []
    in_order = []
    for file in files:
        table, notes = read_label_table([file], source.reading, [*filter(None, [id_column, target])])
        if timing and has_stretches(table, source):
            opened.append(Stretches(table, notes, source, target, timing))
        elif (labels := LabelFile(table, notes, source, id_column, target)).in_order and len(files) > 1:
            in_order.append(file)
        else:
            opened.append(labels)
    if in_order:
        table, notes = read_label_table(sorted(in_order), source.reading, [*filter(None, [id_column, target])])
        opened.insert(0, LabelFile(table, notes, source, id_column, target))
    return opened
