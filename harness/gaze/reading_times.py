"""Every reading measure for each reader and word, from a corpus's columns or its fixations."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from harness.data.corpora.corpus import OFF_WORD, Corpus
from harness.data.corpora.fixation_times import compute_trial_indices, sum_fixations
from harness.data.tables.table import merge_notes
from harness.data.text import compute_offsets, concatenate_ranges
from harness.errors import InputError
from harness.gaze.requests import EarlyDefinition
from harness.gaze.word_measures import compute_word_measures, merge_word_values
from harness.registries.measures import DURATION_TOLERANCE, MEASURES, compute_late_time

START_FIXATION_COUNT = 4
ROUNDING_TOLERANCE = 1  # milliseconds


@dataclass(frozen=True)
class ReadingTimes:
    rows: pd.DataFrame
    """`reader`, `word` and each measure that the corpus allows, NaN for null.

    There is a row for every word of each text that a reader read, and none for other texts.
    """
    notes: dict[str, int]
    unrecorded: dict[str, np.ndarray] = field(default_factory=dict)
    """By measure, a mask of any rows that are NaN because their trial lacks its fixations."""

    @property
    def measures(self) -> list[str]:
        return self.rows.columns.drop(["reader", "word"]).tolist()

    def select_readers(self, reader_indices: np.ndarray) -> "ReadingTimes":
        """Return the rows of the readers at `reader_indices`."""
        is_selected = self.rows["reader"].isin(reader_indices).to_numpy()
        unrecorded = {name: mask[is_selected] for name, mask in self.unrecorded.items()}
        return ReadingTimes(self.rows[is_selected].reset_index(drop=True), self.notes, unrecorded)


def get_early_column(corpus: Corpus, early: EarlyDefinition) -> str:
    """Return the column of `corpus` that is Early under the definition `early`."""
    use_go_past = early == "paper" and corpus.has_selective_go_past
    return "selective_go_past" if use_go_past else "first_pass"


def compute_reading_times(
    corpus: Corpus, trim_start: bool = True, early: EarlyDefinition = "first_pass"
) -> ReadingTimes:
    """Return the reading times of `corpus`, from its measures and, for any it lacks, its fixations.

    `trim_start` applies `trim_trial_starts` if `can_trim_starts` allows it. With `early="paper"`,
    Early is the selective go-past time if the corpus has that column. Late is always the total time
    minus Early. Raises InputError if the measures and the fixations are inconsistent.
    """
    measures, fixations = corpus.measures, corpus.fixations
    texts = corpus.words["text"].to_numpy()
    copy_count = len(corpus.original_texts) - len(set(corpus.original_texts))
    notes = [corpus.notes, {"texts that nearly repeat another, kept in its split": copy_count}]
    rows = _list_word_rows(corpus.trials, texts)
    given = corpus.extra_measures if measures is None and fixations is None else measures
    if given is not None:
        notes.append({"words with no row, taken as not fixated": len(rows) - len(given)})
    if measures is not None:
        rows = merge_word_values(rows, measures)

    retained = None
    if fixations is not None:
        rows, retained, fixation_notes = _apply_fixations(corpus, fixations, rows, trim_start)
        notes.append(fixation_notes)
    rows = times = rows.fillna(0)
    rows = rows.rename(columns={"first_pass": "early"})
    if get_early_column(corpus, early) == "selective_go_past":
        rows["early"] = rows["selective_go_past"]
        if "total" in rows:
            excess_count = int((rows["early"] > rows["total"] + DURATION_TOLERANCE).sum())
            notes.append({"selective go-past times above their total, cut to it": excess_count})
            rows["early"] = rows["early"].clip(upper=rows["total"])
    if "early" in rows and "total" in rows and (count := (compute_late_time(rows) < 0).sum()):
        raise InputError(
            f"for {count:,} words the first pass is longer than the total, one from the "
            "measures and one from the fixations. Give both measures, or the fixations alone."
        )
    rows = rows.assign(**compute_word_measures(corpus, times, retained))
    return _apply_measures(rows, corpus.custom_measures, merge_notes(notes))


def _apply_measures(
    sources: pd.DataFrame, custom_measures: list[str], notes: dict[str, int]
) -> ReadingTimes:
    """Return each measure whose columns `sources` has. There, NaN is unrecorded unless custom."""
    values, unrecorded = {}, {}
    for name, measure in MEASURES.items():
        if set(measure.required_columns) <= set(sources):
            value = measure.compute(sources)
            values[name] = value.where(value > 0) if measure.kind == "duration" else value
            is_missing = sources[list(measure.required_columns)].isna().any(axis=1).to_numpy()
            if is_missing.any():
                unrecorded[name] = is_missing
    rows = pd.concat([sources[["reader", "word"]], pd.DataFrame(values, sources.index)], axis=1)
    return ReadingTimes(rows.join(sources[custom_measures]), notes, unrecorded)


def can_trim_starts(corpus: Corpus) -> bool:
    """Return whether the first pass of `corpus` comes from its fixations, or is checked by them."""
    return corpus.checks_first_pass or not corpus.has_first_pass_and_fixations


def trim_trial_starts(fixations: pd.DataFrame) -> pd.DataFrame:
    """Return `fixations` with each trial starting at the leftmost of its first few fixations.

    Eyes often land in mid-line before reading starts, which makes the first words look skipped.
    If `fixations` has a `screen` column, the first visit to each screen is trimmed likewise.
    """
    trial = compute_trial_indices(fixations)
    if "screen" in fixations:
        # A fixation off any word has screen 0, and a return to an earlier screen is a regression.
        screen = fixations["screen"].where(fixations["screen"] > 0).groupby(trial).bfill()
        trial = trial.groupby([trial, screen.fillna(0).groupby(trial).cummax()]).ngroup()
    order = trial.groupby(trial).cumcount()
    words = fixations["word"]
    candidates = words.where((order < START_FIXATION_COUNT) & (words != OFF_WORD))
    leftmost = order.where(candidates == candidates.groupby(trial).transform("min"))
    return fixations[order >= leftmost.groupby(trial).transform("min").fillna(0)]


def _apply_fixations(
    corpus: Corpus, fixations: pd.DataFrame, rows: pd.DataFrame, trim_start: bool
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, int]]:
    """Return `rows` as `fixations` complete and correct them, the fixations used, and counts."""
    missing_columns = [column for column in ("first_pass", "total") if column not in rows]
    if missing_columns and corpus.measures is not None:
        _check_same_trials(corpus, corpus.measures, fixations)
    if corpus.measures is not None:
        # A trial with fixations and no measures has no rows, so it is in no count.
        stride, texts = len(corpus.text_names), corpus.words["text"].to_numpy()
        measured = pd.unique(rows["reader"] * stride + texts[rows["word"]])
        fixations = fixations[(fixations["reader"] * stride + fixations["text"]).isin(measured)]
    retained = trim_trial_starts(fixations) if trim_start and can_trim_starts(corpus) else fixations
    notes = {"fixations before a trial's start, dropped": len(fixations) - len(retained)}
    computed = untrimmed = merge_word_values(rows[["reader", "word"]], sum_fixations(retained))
    if corpus.measures is not None and len(retained) < len(fixations):
        untrimmed = merge_word_values(rows[["reader", "word"]], sum_fixations(fixations))
    if "total" in rows:
        # A smaller total already lacks some fixations, which its authors removed.
        has_all = rows["total"] >= untrimmed["total"] - ROUNDING_TOLERANCE
        excess = (untrimmed["total"] - computed["total"]).where(has_all, 0)
        rows = rows.assign(total=(rows["total"] - excess).clip(lower=0))
    rows = rows.assign(**computed[missing_columns])
    if corpus.checks_first_pass:
        rows["first_pass"], corrections = _correct_first_pass(rows, computed, untrimmed)
        return rows, retained, notes | corrections
    count = int(_find_false_first_passes(rows["first_pass"], computed).sum())
    notes["first-pass times that follow a later word, used as given"] = count
    return rows, retained, notes


def _find_false_first_passes(first_pass: pd.Series, computed: pd.DataFrame) -> pd.Series:
    """Return a mask of the `first_pass` times on words first fixated after a later one."""
    return (first_pass > 0) & (computed["total"] > 0) & (computed["first_pass"] == 0)


def _correct_first_pass(
    rows: pd.DataFrame, computed: pd.DataFrame, untrimmed: pd.DataFrame
) -> tuple[pd.Series, dict[str, int]]:
    """Return the `first_pass` of `rows` as the fixations correct it, and the counts of changes.

    `computed` and `untrimmed` are the fixations' sums with and without trimming. Other values stay
    as given, because their authors may have merged or removed fixations.
    """
    is_moved = (computed != untrimmed).any(axis=1)
    recomputed = computed["first_pass"].clip(upper=rows["total"])
    is_false = _find_false_first_passes(rows["first_pass"], computed) & ~is_moved
    first_pass = rows["first_pass"].mask(is_moved, recomputed).mask(is_false, 0)
    changed_count = int((is_moved & (first_pass != rows["first_pass"])).sum())
    return first_pass, {
        "first-pass times that follow a later word in the fixations, zeroed": int(is_false.sum()),
        "first-pass times recomputed from a trial's start": changed_count,
    }


def _check_same_trials(corpus: Corpus, measures: pd.DataFrame, fixations: pd.DataFrame) -> None:
    """Reject a trial that is in one file only: it would count as skipped, and so as Late time."""

    def collect_trials(rows: pd.DataFrame) -> set[tuple[int, int]]:
        texts = corpus.words["text"].to_numpy()[rows["word"]]
        pairs = rows[["reader"]].assign(text=texts).drop_duplicates()
        return set(pairs.itertuples(index=False, name=None))

    with_times = collect_trials(measures[measures.drop(columns=["reader", "word"]).any(axis=1)])
    fixated = collect_trials(fixations[fixations["word"] != OFF_WORD])
    if unmatched := with_times - fixated | fixated - collect_trials(measures):
        raise InputError(
            f"{len(unmatched):,} readings, one of text '{corpus.text_names[min(unmatched)[1]]}', "
            "are in the measures or the fixations but not both. Give both files the same readers "
            "and texts."
        )


def _list_word_rows(trials: pd.DataFrame, texts: np.ndarray) -> pd.DataFrame:
    sizes, reader, text = np.bincount(texts), trials["reader"].to_numpy(), trials["text"].to_numpy()
    words = concatenate_ranges(compute_offsets(sizes)[text], sizes[text])
    return pd.DataFrame({"reader": np.repeat(reader, sizes[text]), "word": words})
