from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.corpora.corpus import OFF_WORD
from harness.data.tables.table import read_table
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times, sum_fixations
from tests.support.builders import build_corpus

TEXTS = "text,position,word\n" + "".join(f"{t},{n},w{n}\n" for t in (1, 2) for n in (1, 2, 3, 4))


def compute_path_times(directory, path, trim_start=False):
    """Return one reader's times on text 1. The nth fixation lasts 100 n ms."""
    rows = "".join(f"a,1,{position},{100 * n}\n" for n, position in enumerate(path, start=1))
    corpus = build_corpus(
        directory, texts=TEXTS, fixations="reader,text,position,duration\n" + rows
    )
    return compute_reading_times(corpus, trim_start)


def get_column(times, name):
    return times.rows[name].fillna(0).tolist()


def test_initially_skipped_word_has_no_early_time(tmp_path):
    times = compute_path_times(tmp_path, [1, 1, 3, 2, 3])
    assert get_column(times, "early") == [300, 0, 300, 0]
    assert get_column(times, "late") == [0, 400, 500, 0]
    assert times.notes == {"texts that nobody read, dropped": 1}


def test_off_word_fixation_ends_first_pass(tmp_path):
    times = compute_path_times(tmp_path, [1, "", 1])
    assert (get_column(times, "early")[0], get_column(times, "late")[0]) == (100, 300)


def test_trial_starts_at_leftmost_of_first_four_fixations(tmp_path):
    path = [4, 3, 2, 3, 1]
    assert get_column(compute_path_times(tmp_path, path), "early") == [0, 0, 0, 100]
    trimmed = compute_path_times(tmp_path, path, trim_start=True)
    assert get_column(trimmed, "early") == [0, 300, 400, 0]
    assert trimmed.notes["fixations before a trial's start, dropped"] == 2


def test_unread_text_has_no_rows(tmp_path):
    rows = "reader,text,position,word,total\na,1,1,x,90\na,1,2,y,90\na,2,1,z,90\nb,1,2,y,80\n"
    times = compute_reading_times(build_corpus(tmp_path, measures=rows))
    second_reader = times.rows[times.rows["reader"] == 1]
    assert second_reader["word"].tolist() == [0, 1]
    assert second_reader["total"].isna().tolist() == [True, False]


@given(
    st.lists(st.lists(st.integers(OFF_WORD, 5), min_size=1, max_size=12), min_size=1, max_size=3)
)
def test_first_pass_matches_reference_implementation(paths):
    expected = {}
    for reader, path in enumerate(paths):
        for word in set(path) - {OFF_WORD}:
            first = end = path.index(word)
            while end < len(path) and path[end] == word:
                end += 1
            skipped = any(earlier > word for earlier in path[:first])
            expected[reader, word] = [0 if skipped else end - first, path.count(word)]
    rows = [(reader, 0, word, 1.0) for reader, path in enumerate(paths) for word in path]
    sums = sum_fixations(pd.DataFrame(rows, columns=["reader", "text", "word", "duration"]))
    assert {(r, w): [first, total] for r, w, first, total in sums.to_numpy()} == expected


@pytest.mark.parametrize("source", ["word table", "fixations"])
def test_provo_sums_match_publication(real_data, source):
    corpus = real_data.get_corpus("provo")
    if source == "fixations":
        corpus = replace(corpus, measures=corpus.measures[["reader", "word"]])
    rows = compute_reading_times(corpus, trim_start=source == "word table").rows
    assert (rows["early"].count(), rows["early"].sum()) == (128_807, 32_767_200)
    assert (rows["late"].count(), rows["late"].sum()) == (47_731, 13_183_282)
    assert (rows["early"].isna().sum(), rows["total"].sum()) == (101_605, 45_950_482)


def test_provo_first_run_column_is_complete(real_data):
    (path,) = (real_data.path / "provo").glob("Provo_Corpus-Eyetracking_Data.csv*")
    table = read_table(path, ["IA_ID", "IA_FIRST_RUN_DWELL_TIME"])
    assert np.nansum(table.parse_numbers("IA_FIRST_RUN_DWELL_TIME")) == 38_391_044


def test_ucl_first_pass_matches_publication(real_data):
    corpus = real_data.get_corpus("ucl")
    computed = corpus.measures[["reader", "word"]].merge(
        sum_fixations(corpus.fixations), how="left"
    )
    assert len(computed) == 81_109
    assert np.array_equal(computed["first_pass"].fillna(0), corpus.measures["first_pass"])


def test_missing_first_pass_gives_no_late_measure(tmp_path):
    header = "reader,text,position,word,first_pass,total\n"
    corpus = build_corpus(tmp_path, measures=header + "a,1,1,w1,,90\nb,1,1,w1,NA,80\n")
    assert "late" not in compute_reading_times(corpus).rows


def test_fixations_must_cover_every_measured_trial(tmp_path):
    corpus = build_corpus(
        tmp_path,
        measures="reader,text,position,word,first_pass,total\na,1,1,w1,,90\nb,1,1,w1,NA,80\n",
        fixations="reader,text,position,duration\na,1,1,90\n",
    )
    with pytest.raises(InputError, match="1 readings, one of text '1'"):
        compute_reading_times(corpus)
