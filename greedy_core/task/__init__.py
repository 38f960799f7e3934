"""What a model predicts. Each task is one file, and a line in `TASKS`."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from ..errors import InputError
from ..readers.reading import Reading
from ..readers.tables.cells import Cells, label_cells
from .anomaly import Anomaly
from .base import Task
from .classification import Classification
from .multilabel import Multilabel
from .regression import Regression

# Labels with no data.task get the first of these that suits them.
TASKS: list[type[Task]] = [
    Multilabel,
    Classification,
    Regression,
    Anomaly,
]


def task_named(name: str) -> type[Task]:
    by_name = {task.name: task for task in TASKS}
    if name not in by_name:
        raise InputError(f'there is no task "{name}". The tasks are: {", ".join(by_name)}')
    return by_name[name]


def task_for(cells: Cells, name: str | None = None) -> type[Task]:
    """The task of that name, or else the one that suits these labels."""
    return task_named(name) if name else next(task for task in TASKS if task.suits(cells))


def fit_task(labels: Any, name: str | None = None, reading: Reading | None = None) -> Task:
    """Learn the classes, or the scale, of these labels as they were written."""
    cells = label_cells(labels, reading or Reading())
    if not cells.present.any():
        raise InputError(f"{cells.place()}: no training row has a label. Add labels, or remove the target.")
    return task_for(cells, name).fit(cells)


def numbered(classes: int) -> Task:
    """The task with that many classes, which are named by their indices. With none, it is regression."""
    return Classification(classes=tuple(range(classes))) if classes else Regression()


def _opened(stored: Any) -> Any:
    return task_named(stored["task"]).model_validate(stored) if isinstance(stored, dict) else stored


StoredTask = Annotated[Task, PlainValidator(_opened), PlainSerializer(lambda task: task.model_dump())]
