"""Import a custom corpus or task into the data directory atomically."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.data.corpora.corpus import Corpus
from harness.data.corpora.registry import get_corpus_directory_name
from harness.data.downloads.sources import SOURCES
from harness.data.files import CREDIT_FILE, LANGUAGE_FILE
from harness.data.importers.corpus import CorpusOptions, import_corpus
from harness.data.importers.corpus_output import Cleaned, write_corpus
from harness.data.importers.ledger import check_target, install_files
from harness.data.importers.task import write_task
from harness.data.languages import parse_language
from harness.data.tables.selection import Selection
from harness.data.tables.text_stream import suggest_encoding_option
from harness.data.tasks.hugging_face import is_dataset
from harness.data.tasks.layouts import are_task_files
from harness.data.tasks.registry import TASKS
from harness.errors import InputError, format_error_cause

RESERVED_NAMES = {"all", "auto", "none", "full", "bilstm", "glue", *TASKS, *SOURCES}


def add_data(
    data_directory: Path,
    name: str,
    files: Sequence[Path],
    selection: Selection,
    task_options: Mapping[str, Any],
    *,
    mend: bool,
    replace: bool,
    credit: str = "",
    language: str | None = None,
    corpus_options: CorpusOptions = CorpusOptions(),  # noqa: B008
    check: Callable[[Corpus], Cleaned],
) -> list[str]:
    """Import `files` as `data_directory / name`, and return a summary as lines of text.

    Args:
        selection: The `--column` mapping and `--where` conditions.
        task_options: The options of `write_task`. Setting any makes `files` a task.
        mend: Whether to repair a corpus's infrequent errors.
        replace: Whether to replace an earlier import of `name`.
        corpus_options: The other options that apply only to a corpus.
        check: Cleans a corpus as a sweep does, and raises if a sweep would reject it.

    Raises:
        InputError: An argument or file is invalid, or writing fails. Nothing is changed.
    """
    target, files = data_directory / name, [file.expanduser() for file in files]
    _validate_name(name)
    files_on_disk = [file for file in files if not is_dataset(file)]
    _validate_files(files_on_disk)
    task_options = {key: value for key, value in task_options.items() if value is not None}
    has_corpus_options = corpus_options != CorpusOptions()
    is_task = bool(task_options) or (not has_corpus_options and are_task_files(files, selection))
    if is_task and mend:
        raise InputError("--mend applies only to a gaze corpus, but the files are a task. Omit it.")
    if is_task and has_corpus_options:
        raise InputError(
            "--measure, --reader-from-filename, --reader-pattern, --data-frame and "
            "--first-pass-as-given apply only to a gaze corpus, but other options name a task. "
            "Omit either."
        )
    if language is not None:
        language = parse_language(language, "--language")
    try:
        check_target(target, files_on_disk, replace=replace)
        data_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=data_directory) as temp_root:
            staging = Path(temp_root, "new", name)
            staging.mkdir(parents=True)
            if credit:
                (staging / CREDIT_FILE).write_text(
                    f"{credit}\n", encoding="utf-8", errors="replace"
                )
            if language:
                (staging / LANGUAGE_FILE).write_text(f"{language}\n", encoding="utf-8")
            with suggest_encoding_option():
                if is_task:
                    lines = write_task(staging, files, selection, **task_options)
                else:
                    imported = import_corpus(files, selection, corpus_options, mend=mend)
                    lines = write_corpus(staging, imported, selection, check(imported.corpus))
            if backup := install_files(staging, target):
                lines.append(f"The replaced files had no checksums, so they are kept in {backup}.")
    except OSError as error:
        raise InputError(
            f"Cannot write to {data_directory} ({format_error_cause(error)}). Pass another --data."
        ) from None
    axis = "task" if is_task else "corpus"
    return [*lines, f"Added in {target}. In a study, write `{axis}: {name}`."]


def _validate_name(name: str) -> None:
    if not re.fullmatch(r"[^\W\d_][\w-]{0,63}", name):
        raise InputError(
            f"Invalid name '{name}'. Pass the name before the files. It must start with a letter, "
            "and have at most 64 letters, digits, _ and -."
        )
    if get_corpus_directory_name(name.lower()) in RESERVED_NAMES:
        raise InputError(f"The name '{name}' is reserved. Use another, such as my_{name}.")


def _validate_files(files: Sequence[Path]) -> None:
    for index, file in enumerate(files):
        if not file.is_file():
            raise InputError(
                f"{file} is not a file. Name each file, or use a pattern such as *.csv."
            )
        if any(file.samefile(earlier) for earlier in files[:index]):
            raise InputError(f"{file} is given twice. Give it once.")
