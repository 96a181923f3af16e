"""Compute per-word reading times from fixations."""

import pandas as pd

from harness.data.corpora.corpus import OFF_WORD


def sum_fixations(fixations: pd.DataFrame) -> pd.DataFrame:
    """Return `first_pass` and `total`, in milliseconds, per `reader` and `word` in `fixations`.

    First pass is the first run of fixations on a word, if no later word was fixated before it. A
    fixation off any word ends a run.
    """
    trial, word = compute_trial_indices(fixations), fixations["word"]
    starts_trial = trial != trial.shift()
    furthest_before = word.groupby(trial).cummax().shift().mask(starts_trial, OFF_WORD)
    run = (starts_trial | (word != word.shift())).cumsum()
    is_first_pass = (word > furthest_before).groupby(run).transform("first")
    duration = fixations["duration"]
    times = fixations.assign(first_pass=duration * is_first_pass, total=duration)[word != OFF_WORD]
    return times.groupby(["reader", "word"], as_index=False)[["first_pass", "total"]].sum()


def compute_fixation_measures(fixations: pd.DataFrame) -> pd.DataFrame:
    """Return the measures other than those of `sum_fixations`, per `reader` and fixated `word`.

    `first_fixation`, `go_past` and `selective_go_past` are in milliseconds, and 0 for a word with
    no first pass. A fixation off any word counts towards `go_past`, and is ignored in deciding
    `regression_in`.
    """
    trial, word = compute_trial_indices(fixations), fixations["word"]
    duration, is_on_word = fixations["duration"], word != OFF_WORD
    furthest = word.groupby(trial).cummax()
    advances = (trial != trial.shift()) | (furthest != furthest.shift())
    previous_word = word[is_on_word].groupby(trial[is_on_word]).shift()
    values = fixations[["reader", "word"]].assign(
        first_fixation=duration * advances,
        go_past=duration.groupby(advances.cumsum()).transform("sum") * advances,
        selective_go_past=duration * (word == furthest),
        fixation_count=1,
        regression_in=previous_word.reindex(word.index) > word,
    )
    sums = values[is_on_word].groupby(["reader", "word"], as_index=False).sum()
    return sums.assign(regression_in=sums["regression_in"].clip(upper=1))


def compute_trial_indices(fixations: pd.DataFrame) -> pd.Series:
    """Return the index of each fixation's trial, which is one reader on one text."""
    return fixations.groupby(["reader", "text"]).ngroup()
