"""The task registry: each task's subdirectory of the data directory, and its reader."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.data.languages import ENGLISH, read_language
from harness.data.tasks.chunk import read_chunk
from harness.data.tasks.custom import is_custom_task, read_custom_task
from harness.data.tasks.glue import GLUE
from harness.data.tasks.pos import read_pos
from harness.data.tasks.task import Task


class TaskSource(NamedTuple):
    directory: str
    read: Callable[[Path], Task]


TASKS = {
    "pos": TaskSource("ud_ewt", read_pos),
    "chunk": TaskSource("conll2000", read_chunk),
    **{name: TaskSource(f"glue/{task.title}", task.read) for name, task in GLUE.items()},
}


def list_task_names(data_directory: Path) -> list[str]:
    """Return the built-in task names, then those of the custom tasks in `data_directory`."""
    custom_names = sorted(path.name for path in data_directory.glob("*/") if is_custom_task(path))
    return list(dict.fromkeys([*TASKS, *custom_names]))


def get_task_source(name: str) -> TaskSource:
    """Return the directory and reader of the task `name`. An unregistered name is a custom task."""
    if name not in TASKS:
        return TaskSource(name, read_custom_task)
    source = TASKS[name]
    return TaskSource(
        source.directory,
        lambda directory: replace(
            source.read(directory), language=read_language(directory) or ENGLISH
        ),
    )
