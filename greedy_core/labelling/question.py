"""What a person is asked of each row."""

from dataclasses import dataclass
from typing import Literal

from ..readers.labels.label_tables import NORMAL_OR_BAD
from ..task.base import Task


@dataclass(frozen=True)
class Question:
    kind: Literal["class", "tags", "number"]
    choices: tuple[str, ...] = ()

    @staticmethod
    def of(task: Task | type[Task] | None) -> "Question":
        """A model that has had no labels knows at most the kind of its task, and no choices."""
        if task is None:
            return Question("class")
        if task.raises_alarms:
            return Question("class", NORMAL_OR_BAD)
        choices = tuple(map(str, task.choices)) if isinstance(task, Task) else ()
        return Question("tags" if task.has_cut_off else "class" if task.name == "classification" else "number", choices)
