"""The names by which Prefect knows our deployments and tasks."""

import re
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from prefect import Task

from greedy_core.errors import InputError

_TASK_MODULE = re.compile(r"greedy_tasks(\.\w+)+")


@dataclass(frozen=True)
class DeploymentName:
    """A deployment, written FLOW/NAME."""

    flow: str
    name: str

    def __str__(self) -> str:
        return f"{self.flow}/{self.name}"

    @classmethod
    def parse(cls, written: str) -> "DeploymentName":
        flow, _, name = written.partition("/")
        return cls(flow, name)


@dataclass(frozen=True)
class TaskName:
    """A task that one process asks another to run, written MODULE:FUNCTION."""

    module: str
    function: str

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"

    @classmethod
    def parse(cls, written: str) -> "TaskName":
        module, _, function = written.partition(":")
        return cls(module, function)

    @classmethod
    def of(cls, task: Task[..., Any]) -> "TaskName":
        return cls(task.fn.__module__, task.fn.__name__)

    def load(self) -> Task[..., Any]:
        """The task itself. The name comes from a run's parameters, so it may lead to no code but our tasks."""
        found = None
        if _TASK_MODULE.fullmatch(self.module) and _exists(self.module):
            found = getattr(import_module(self.module), self.function, None)
        if not isinstance(found, Task):
            raise InputError(f"{self} is not one of Greedy's tasks.\nRun the same release on every worker.")
        return found


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # a package above it is missing
        return False
