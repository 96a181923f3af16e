"""Import a corpus from Data Viewer reports, or from any tables with named columns."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from harness.data.corpora.assemble import assemble_corpus
from harness.data.corpora.corpus import Corpus
from harness.data.corpora.extra_measures import (
    MEASURE_PREFIX,
    list_measure_columns,
    list_optional_columns,
)
from harness.data.corpora.layouts import merge_layouts
from harness.data.corpora.names import validate_text_names
from harness.data.corpora.numbering import normalize_word_indices
from harness.data.corpora.reader_groups import GROUP_COLUMNS, assign_reader_groups
from harness.data.corpora.recordings import (
    Recordings,
    drop_empty_areas,
    index_trials,
    normalize_keys,
)
from harness.data.corpora.repair import repair_recordings
from harness.data.corpora.trial_texts import count_position_gaps, infer_texts
from harness.data.files import DEFAULT_CREDIT
from harness.data.importers.corpus_columns import COLUMNS_BY_KIND, DIALECTS
from harness.data.importers.extra_columns import (
    add_measure_options,
    check_explicit_column_kinds,
    check_explicit_columns,
    concatenate_parts,
    get_column_aliases,
    resolve_detected_measures,
)
from harness.data.importers.first_pass import (
    FirstPass,
    add_unverified_note,
    agrees_with_fixations,
    derive_first_pass,
    validate_first_pass,
)
from harness.data.importers.reader_names import assign_readers
from harness.data.tables.json_lines import is_json
from harness.data.tables.r_data import is_r_data
from harness.data.tables.selection import Condition, Selection, build_missing_column_error
from harness.data.tables.table import Table
from harness.errors import InputError

READER_HINT = "If each file is one reader's, pass --reader-from-filename."


@dataclass(frozen=True)
class CorpusOptions:
    reader_from_filename: bool = False
    reader_pattern: str | None = None
    """The `pattern` of `assign_readers`. It implies `reader_from_filename`."""
    data_frames: tuple[str, ...] = ()
    """The data frames to read from each R file."""
    first_pass_as_given: bool = False
    """Whether `first_pass` is Early, whatever a detected flag or the fixations show."""
    measures: tuple[str, ...] = ()
    """The values of `--measure`, each as NAME=COLUMN."""

    @property
    def reads_reader_from_path(self) -> bool:
        return self.reader_from_filename or self.reader_pattern is not None


@dataclass(frozen=True)
class ImportedCorpus:
    corpus: Corpus
    columns: dict[str, list[str]]
    """The source names of each canonical column that was used."""
    unused_columns: list[str]
    """The files' other numeric columns."""


def import_corpus(
    files: Sequence[Path], selection: Selection, options: CorpusOptions, *, mend: bool
) -> ImportedCorpus:
    """Build a corpus from the columns and rows of `files` that `selection` specifies.

    Infrequent errors are repaired if `mend` is set. Any other invalid input raises `InputError`.
    """
    selection = add_measure_options(selection, options.measures)
    by_kind: dict[str, list[Table]] = {kind: [] for kind in COLUMNS_BY_KIND}
    unapplied: dict[str, dict[Condition, Table]] = {kind: {} for kind in COLUMNS_BY_KIND}
    source_tables, undefined = _read_tables(files, selection, options), None
    check_explicit_columns(source_tables, selection)
    group_tables = [normalize_keys(table) for table in source_tables if _is_reader_table(table)]
    source_tables = [table for table in source_tables if not _is_reader_table(table)]
    if not source_tables:
        raise InputError(f"{files[0]} has only readers' groups. Also give the corpus's tables.")
    for source in source_tables:
        table, skipped = selection.filter_rows(source)
        table = normalize_keys(table)
        if "group" in table and "reader" in table:
            group_tables.append(replace(table, cells=table.cells[GROUP_COLUMNS].drop_duplicates()))
        kind = _classify_table(table, selection, is_only_table=len(source_tables) == 1)
        first_pass = FirstPass(table)
        if kind == "measures":
            first_pass = derive_first_pass(table, selection, as_given=options.first_pass_as_given)
            table = resolve_detected_measures(first_pass.table, selection)
        table = _keep_columns(table, kind, first_pass.columns)
        if not first_pass.is_defined:
            undefined = undefined or table
        if by_kind[kind]:
            conditions = set(unapplied[kind]) ^ set(skipped)
            _validate_same_columns(by_kind[kind][0], table, conditions, selection)
        by_kind[kind].append(table)
        unapplied[kind] = dict.fromkeys(skipped, table)
    del source_tables, source  # free the columns that no kind keeps
    tables = {kind: concatenate_parts(parts, selection) for kind, parts in by_kind.items() if parts}
    check_explicit_column_kinds(tables, group_tables, selection)
    _validate_conditions(tables, unapplied)
    selection.check_options_matched()
    tables = _propagate_conditions(infer_texts(tables, selection), unapplied)
    corpus = assign_reader_groups(_assemble_tables(tables, mend=mend), group_tables)
    if not options.first_pass_as_given:
        if undefined:
            validate_first_pass(corpus, undefined)
            corpus = add_unverified_note(corpus)
        if corpus.has_first_pass_and_fixations:
            # A column that the user names, and that the fixations confirm, is used as given.
            is_confirmed = "first_pass" in selection.columns and agrees_with_fixations(corpus)
            corpus = replace(corpus, checks_first_pass=not is_confirmed)
    elif corpus.measures is None or "first_pass" not in corpus.measures:
        raise InputError("--first-pass-as-given needs a column: add --column first_pass=HEADER.")

    parts = [
        _drop_unread_sources(table, tables[kind]) for kind in tables for table in by_kind[kind]
    ]
    return ImportedCorpus(corpus, *_summarize_columns(parts, group_tables, selection))


def _drop_unread_sources(part: Table, whole: Table) -> Table:
    """Return `part` without the sources of the measures that its concatenation `whole` lacks."""
    dropped = set(list_measure_columns(part.sources)) - set(whole.cells)
    return replace(part, sources={n: s for n, s in part.sources.items() if n not in dropped})


def _summarize_columns(
    tables: list[Table], group_tables: list[Table], selection: Selection
) -> tuple[dict[str, list[str]], list[str]]:
    """Return the `columns` and `unused_columns` of `ImportedCorpus`."""
    sources = defaultdict(set)
    for table in tables:
        for name, source in table.sources.items():
            sources[name].add(source)
    sources["group"] = {table.sources["group"] for table in group_tables}
    columns: dict[str, list[str]] = defaultdict(list)
    for name in [*get_column_aliases(selection), *sources]:
        columns[name.removeprefix(MEASURE_PREFIX)] += sorted(sources.pop(name, ()))
    unused = dict.fromkeys(n for table in tables for n in selection.list_unused_columns(table))
    return {name: names for name, names in columns.items() if names}, list(unused)


def _read_tables(
    files: Sequence[Path], selection: Selection, options: CorpusOptions
) -> list[Table]:
    if options.data_frames and not any(map(is_r_data, files)):
        raise InputError("--data-frame applies only to R data files. Omit it.")
    if options.reads_reader_from_path and "reader" in selection.columns:
        raise InputError("--column reader= and the file names both give the reader. Omit one.")
    tables = [
        selection.read_columns(path, get_column_aliases(selection), DIALECTS, data_frame=name)
        for path in files
        for name in (is_r_data(path) and options.data_frames) or (None,)
    ]
    if not options.reads_reader_from_path:
        return tables
    by_kind = {
        kind: [t for t in tables if _detect_kind(t, selection) == kind] for kind in COLUMNS_BY_KIND
    }
    texts = by_kind.pop("texts")
    if not (groups := list(filter(None, by_kind.values()))):
        selection.require_columns(texts[0], ["total"])
    return [*texts, *assign_readers(groups, options.reader_pattern)]


def _assemble_tables(tables: dict[str, Table], *, mend: bool) -> Corpus:
    for table in tables.values():
        if table.cells.empty:
            raise InputError(f"{table.path}: --where matches 0 rows. Relax its conditions.")
    _validate_common_trials(tables)
    texts, measures, fixations = map(tables.get, COLUMNS_BY_KIND)
    validate_text_names(texts or tables["measures"])
    if texts is None and measures is not None:
        note = "positions that no row has, so that their words are missing"
        measures = measures.add_note(note, count_position_gaps(measures, ["text"]))
    texts, measures, fixations = normalize_word_indices(Recordings(texts, measures, fixations))
    recordings = merge_layouts(
        Recordings(texts, measures and drop_empty_areas(measures), fixations)
    )
    try:
        return assemble_corpus(
            repair_recordings(recordings) if mend else recordings, DEFAULT_CREDIT
        )
    except InputError as error:
        if mend or not _is_repairable(recordings):
            raise
        raise InputError(
            f"{error} Or pass --mend, to have such rows repaired and counted."
        ) from None


def _is_repairable(recordings: Recordings) -> bool:
    with suppress(InputError):
        return bool(assemble_corpus(repair_recordings(recordings), DEFAULT_CREDIT))
    return False


def _is_reader_table(table: Table) -> bool:
    return "reader" in table and "group" in table and "position" not in table


def _detect_kind(table: Table, selection: Selection) -> str:
    has_times = any(name in table for name in ("first_pass", "first_run", "total"))
    if "duration" in table and ("fixation" in table or not has_times):
        return "fixations"
    has_measures = any(name in table for name in list_measure_columns(selection.columns))
    return "measures" if has_times or has_measures else "texts"


def _classify_table(table: Table, selection: Selection, *, is_only_table: bool) -> str:
    """Return the kind of `table`, a key of `COLUMNS_BY_KIND`. Raise if it lacks a column."""
    kind = _detect_kind(table, selection)
    if kind == "fixations":
        required = ["reader", "position"]
    elif kind == "measures" or is_only_table:
        required = ["reader", "position", "word"]
        # Require these now, so that one error names every missing column.
        if is_only_table and "trial" not in table:
            required.append("text")
        if kind == "texts":
            required.append("total")
    else:
        required = ["position", "word"]
    try:
        selection.require_columns(table, required)
    except InputError as error:
        if "reader" not in table and "position" not in table:
            raise _build_unknown_table_error(table, error) from None
        if "reader" in table or "reader" not in required:
            raise
        raise InputError(f"{error} {READER_HINT}") from None
    if kind == "texts" and "reader" in table and "trial" not in table:
        selection.require_columns(table, ["total"])
    return kind


def _build_unknown_table_error(table: Table, corpus_error: InputError) -> InputError:
    """Return the error for a `table` of neither kind. `corpus_error` lists its columns."""
    json_hint = ""
    if is_json(table.path):
        json_hint = " JSON must be an array of rows or a row on each line, with no outer object."
    return InputError(
        f"{table.path} has the columns of neither a task nor a gaze corpus.{json_hint} To add it "
        "as a task, pass --column sentence=HEADER --column label=HEADER, or for tagged words, "
        f"name word, tag and sentence. To add it as a corpus: {corpus_error} {READER_HINT}"
    )


def _keep_columns(table: Table, kind: str, first_pass_inputs: Collection[str]) -> Table:
    """Return `table` with the columns of `kind`, and with only the sources that these use."""
    columns = COLUMNS_BY_KIND[kind]
    if kind == "texts" and "text" not in table:
        columns = [*columns, "reader", "trial"]
    if kind == "measures":
        columns = [*columns, *list_optional_columns(table)]
    elif kind == "texts":
        columns = [*columns, "surprisal"]
    used = {*columns, "group"} - {"first_pass"} | {*first_pass_inputs}
    sources = {name: source for name, source in table.sources.items() if name in used}
    return replace(table, cells=table.cells[[n for n in columns if n in table]], sources=sources)


def _validate_same_columns(
    first: Table, table: Table, conditions: set[Condition], selection: Selection
) -> None:
    differing = set(first.cells) ^ set(table.cells)
    detected = set(list_measure_columns(differing)) - set(selection.columns)
    columns = [name.removeprefix(MEASURE_PREFIX) for name in sorted(differing - detected)]
    columns += [condition.column for condition in conditions]
    if columns:
        raise InputError(
            f"Of {first.path} and {table.path}, only one has a column for '{columns[0]}'. Give "
            "files of one kind the same columns."
        )


def _validate_conditions(
    tables: dict[str, Table], unapplied: dict[str, dict[Condition, Table]]
) -> None:
    first, *others = (unapplied[kind] for kind in tables)
    for condition, table in first.items():
        if all(condition in other for other in others):
            raise build_missing_column_error(condition, table)


def _validate_common_trials(tables: dict[str, Table]) -> None:
    if "measures" in tables and "fixations" in tables:
        measured, fixated = index_trials(tables["measures"]), index_trials(tables["fixations"])
        if not measured.unique().isin(fixated.unique()).any():
            raise InputError(
                f"{tables['measures'].path} has reader and text {measured[0]}, and "
                f"{tables['fixations'].path} has {fixated[0]}, with none in common. Use the "
                "same reader and text names in both files."
            )


def _propagate_conditions(
    tables: dict[str, Table], unapplied: dict[str, dict[Condition, Table]]
) -> dict[str, Table]:
    """Filter a report that lacks a condition's column to the trials that the other retained."""
    filtered = dict(tables)
    for kind, table in tables.items():
        for other_kind, other in tables.items():
            if kind != "texts" and set(unapplied[kind]) - set(unapplied[other_kind]):
                columns = [
                    key for key in ("reader", "text", "trial") if key in table and key in other
                ]
                keys = pd.MultiIndex.from_frame(filtered[kind].cells[columns])
                retained = pd.MultiIndex.from_frame(other.cells[columns]).unique()
                note = f"rows of {table.path.name} dropped with those of {other.path.name}"
                filtered[kind] = filtered[kind].filter_rows(keys.isin(retained), note)
    return filtered
