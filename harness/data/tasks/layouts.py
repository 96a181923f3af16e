"""Detection of a task's file layout, and dispatch to the reader of that layout."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.data.tables.header import normalize_column_name
from harness.data.tables.json_lines import is_json
from harness.data.tables.selection import Selection
from harness.data.tables.table import Table, has_columns, read_table
from harness.data.tables.text_stream import get_format_suffix
from harness.data.tasks import tables
from harness.data.tasks.column_files import is_conllu, read_column_file
from harness.data.tasks.examples import Examples, Splits
from harness.data.tasks.hugging_face import is_dataset
from harness.data.tasks.splitting import infer_split, is_split_column
from harness.errors import InputError

TABLE_SUFFIXES = (".csv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet")
COLUMN_FILE_SUFFIXES = (".conll", ".conllu", ".conllup", ".iob", ".iob2", ".bio")
LIST_COLUMNS = ("word", "tag", "unit", "split")
TAGGING_COLUMNS = (*tables.WORD_COLUMNS, "position", "unit", "split")
SENTENCE_COLUMNS = (*tables.SENTENCE_COLUMNS, *tables.LABELS, "unit", "split")
ALL_COLUMNS = tuple(dict.fromkeys([*SENTENCE_COLUMNS, *TAGGING_COLUMNS]))
TABLE_HEADERS = (
    *((*names, label) for names in (*tables.SINGLES, *tables.PAIRS) for label in tables.LABELS),
    ("sentence", "tag"),
)
WORD_LIST_NAMES = ("tokens", "words", "token", "word")
TAG_LIST_NAME = re.compile(r".*(tags?|labels?)|[ux]?pos|ner")
GAZE_COLUMNS = {"reader", "total", "firstpass", "duration", "iaid", "currentfixduration"}
"""Normalized. A table with one of these is a gaze corpus, even if it has a text and a label."""
MAX_TAGGED_WORDS, MAX_LISTED_NAMES = 2_000, 20


@dataclass(frozen=True)
class Layout:
    path: Path
    """The file from which the layout was detected."""
    selection: Selection
    """The user's selection, with the detected columns."""
    read: Callable[[Path, Selection], Examples]
    is_tagging: bool
    header: Sequence[str] | None = None
    """None for a column file."""

    @property
    def has_lists(self) -> bool:
        """Whether a row has a list of words and a list of tags."""
        return self.read is tables.read_list_table

    def read_splits(self, paths: Mapping[str, Path]) -> Splits:
        """Read each split's file in `paths`, or raise InputError."""
        if "split" in self.selection.columns and len(paths) > 1:
            raise InputError("--column split= is for a single file. Omit it, or give one file.")
        splits = {name: self.read(path, self.selection) for name, path in paths.items()}
        train = splits["train"]
        for split in splits.values():
            if split.layout != train.layout and self.header is None:
                raise InputError(
                    f"{split.path} has {split.layout}, and {train.path} has {train.layout}. Give "
                    "every file the same columns."
                )
            if row := next((row for row in split.rows if len(row.labels) > MAX_TAGGED_WORDS), None):
                raise split.build_error(
                    row.lines[0],
                    f"this sentence has {len(row.labels):,} words; the limit is "
                    f"{MAX_TAGGED_WORDS:,}. Mark where each sentence ends.",
                )
        return splits

    def read_split_column(self) -> tuple[str, dict[int, str]]:
        """Return the name of the column of splits and its values by line number, or "" and {}.

        Call after `read_splits`. Raises InputError if several columns name splits.
        """
        selection = self.selection
        if "split" not in [*map(normalize_column_name, self.header or ()), *selection.columns]:
            if not (candidates := self._find_split_columns()):
                return "", {}
            if len(candidates) > 1:
                raise InputError(
                    f"{self.path}: several columns name splits. Choose with --column "
                    f"split=HEADER, of {', '.join(candidates[:MAX_LISTED_NAMES])}."
                )
            selection = replace(selection, columns={**selection.columns, "split": (candidates[0],)})
        # The labels are read too, so that a row with an empty split is not skipped as blank.
        table = selection.read(self.path, ["split"], [*tables.LABELS, "tag"])
        return table.sources["split"], table.parse_names("split").to_dict()

    def _find_split_columns(self) -> list[str]:
        """Return the unused columns whose values name splits."""
        header = self.header or ()
        used = self.selection.list_source_columns(ALL_COLUMNS, header)
        names = [name for name in header if normalize_column_name(name) and name not in used]
        return self._filter_split_columns(names) if names else []

    def _filter_split_columns(self, names: Sequence[str]) -> list[str]:
        encoding, has_header = self.selection.encoding, self.selection.has_header
        try:
            cells = read_table(self.path, [], names, encoding, has_header=has_header).cells
        except InputError:  # an unused column may be invalid, such as a workbook's dates
            if len(names) == 1:
                return []
            middle = len(names) // 2
            halves = names[:middle], names[middle:]
            return [name for half in halves for name in self._filter_split_columns(half)]
        return [name for name in cells if is_split_column(cells[name].tolist())]


def are_task_files(files: Sequence[Path], selection: Selection) -> bool:
    """Return whether `files`, with the columns in `selection`, are a task and not a gaze corpus."""
    if any(is_dataset(path) or get_format_suffix(path) in COLUMN_FILE_SUFFIXES for path in files):
        return True
    # One split is not enough, because a gaze file may have 'test' in its name.
    if len({infer_split(path.name) for path in files} - {None}) > 1:
        return True
    if not selection.columns.keys() <= set(ALL_COLUMNS):
        return False
    if selection.columns.keys() & {*tables.LABELS, "tag"}:
        return True
    with suppress(InputError):  # the corpus importer reports it
        targets = [*tables.LABELS, "tag", "tokens", "words"]
        header = read_table(files[0], [], targets, selection.encoding).header
        names = set(map(normalize_column_name, [*header, *selection.columns]))
        has_layout = any(names >= {*map(normalize_column_name, row)} for row in TABLE_HEADERS)
        has_lists = names & {"tokens", "words"} and any(map(TAG_LIST_NAME.fullmatch, names))
        if not (has_layout or has_lists) or names & GAZE_COLUMNS:
            return False
        # A corpus's table of texts may have tags. Its other files then have gaze columns.
        headers = (read_table(path, [], [], selection.encoding).header for path in files[1:])
        return all(GAZE_COLUMNS.isdisjoint(map(normalize_column_name, row)) for row in headers)
    return False


def detect_layout(path: Path, selection: Selection, kind: str | None) -> Layout:
    """Return the layout of the training file `path`, given the user's `selection` and `kind`.

    Raises InputError if the file is unreadable, or its columns are missing or ambiguous.
    """
    selection.check_names(ALL_COLUMNS)
    header = None
    if _is_table(path, selection):
        selection = replace(selection, has_header=_has_header(path, selection))
        sources = [name for names in selection.columns.values() for name in names]
        names = list(dict.fromkeys([*ALL_COLUMNS, *WORD_LIST_NAMES, *sources]))
        table = read_table(path, [], names, selection.encoding, has_header=selection.has_header)
        header = table.header
        if columns := _find_list_columns(table, selection, kind):
            selection = replace(selection, columns={**selection.columns, **columns})
            return Layout(path, selection, tables.read_list_table, True, header)
    if sentence_columns := _find_sentence_columns(path, header, selection, kind):
        selection.check_names(SENTENCE_COLUMNS)
        read = partial(tables.read_sentence_table, columns=sentence_columns)
        return Layout(path, selection, read, False, header)
    if header is not None:
        selection.check_names(TAGGING_COLUMNS)
        return Layout(path, selection, tables.read_word_table, True, header)
    selection.check_names(["word", "tag"])
    if selection.conditions:
        raise InputError(f"--where is for tables, and {path} is a column file.")
    read = partial(_read_column_file, columns=selection.columns)
    return Layout(path, replace(selection, columns={}), read, True)


def _read_column_file(
    path: Path, selection: Selection, columns: Mapping[str, Sequence[str]]
) -> Examples:
    return read_column_file(path, columns, selection.encoding)


def _is_table(path: Path, selection: Selection) -> bool:
    """Return False for a column file, which need not parse as a table."""
    return not is_conllu(path) and bool(
        get_format_suffix(path) in TABLE_SUFFIXES
        or is_json(path)
        or selection.columns.keys() - {"word", "tag"}
        or any(has_columns(path, names, selection.encoding) for names in TABLE_HEADERS)
    )


def _has_header(path: Path, selection: Selection) -> bool:
    """Return False if `--column` gives only numbers, and these are not the columns' names."""
    sources = {name for names in selection.columns.values() for name in names}
    if not sources or not all(re.fullmatch(r"\d+(\s*\+\s*\d+)*", name) for name in sources):
        return True
    # pandas names columns 0, 1, 2 and so on.
    header = read_table(path, [], [], selection.encoding).header
    return sources <= set(header) and all(name.isdecimal() for name in header if name)


def _find_list_columns(
    table: Table, selection: Selection, kind: str | None
) -> dict[str, tuple[str, ...]]:
    """Return the sources of `word` and `tag` if a row of `table` is a tagged sentence, else {}."""
    if kind not in (None, "tagging") or not selection.columns.keys() <= set(LIST_COLUMNS):
        return {}
    candidates = selection.columns.get("word", WORD_LIST_NAMES)
    lists = [n for n in candidates if n in table and tables.is_list_column(table.cells[n])]
    if not lists:
        return {}
    if "tag" in selection.columns:
        return {"word": (lists[0],)}
    has_label = any(n in table and not tables.is_list_column(table.cells[n]) for n in tables.LABELS)
    if has_label and kind is None and "word" not in selection.columns:
        return {}
    names = [name for name in table.header if TAG_LIST_NAME.fullmatch(normalize_column_name(name))]
    cells = read_table(table.path, [], names, selection.encoding).cells
    tags = [name for name in names if tables.is_list_column(cells[name])]
    if len(tags) != 1:
        raise InputError(
            f"{table.path}: choose the list of tags with --column tag=HEADER, of "
            f"{', '.join(tags or table.header[:MAX_LISTED_NAMES])}."
        )
    return {"word": (lists[0],), "tag": (tags[0],)}


def _find_sentence_columns(
    path: Path, header: Sequence[str] | None, selection: Selection, kind: str | None
) -> Sequence[str] | None:
    """Return the sentence and label columns, or None for a tagging task."""
    mapped, present = set(selection.columns), set(map(normalize_column_name, header or ()))
    if kind == "tagging" or (kind is None and (header is None or mapped & {"word", "tag"})):
        return None
    if kind is None and {"word", "tag"} <= present:
        return None
    columns = tables.find_sentence_columns(path, header or (), selection)
    if not columns:
        names = ", ".join(name[:40] for name in (header or ())[:MAX_LISTED_NAMES])
        header_hint = f" It has: {names}." if names else ""
        raise InputError(
            f"{path}, line 1: no header names a sentence and a label. Name the columns with "
            "--column sentence=HEADER and --column label=HEADER, and for pairs --column "
            "sentence2=HEADER. For a word in each row, name word, tag and sentence. Without a "
            f"header, give column numbers from 1.{header_hint}"
        )
    word = min(present & {"word", "token"}, default=None)
    if word and kind is None and not mapped:
        raise InputError(
            f"{path} has a column '{word}', so a row could be a tagged word or a sentence. Pass "
            f"--column word={word} --column tag={columns[-1]}, or else --kind classification or "
            "--kind regression."
        )
    return columns
