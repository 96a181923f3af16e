"""The measures other than Early, Late and total time, against outside sources and by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.corpora.corpus import OFF_WORD
from harness.data.corpora.fixation_times import compute_fixation_measures
from harness.data.importers.corpus import CorpusOptions, import_corpus
from harness.data.tables.selection import Selection
from harness.gaze.reading_times import compute_reading_times
from harness.gaze.requests import ViewRequest, ViewUnavailableError
from harness.gaze.standardization import pool_observations, standardize_measure
from harness.gaze.views import build_view
from tests.gaze.test_reading_times import TEXTS, compute_path_times, get_column
from tests.support.builders import build_corpus


def compute_from_fixations(corpus):
    """Return the rows of `corpus` from its fixations alone, with 0 for null."""
    fixations_only = replace(corpus, measures=None, extra_measures=None, checks_first_pass=False)
    rows = compute_reading_times(fixations_only, trim_start=False).rows
    return rows.fillna(0).set_index(["reader", "word"])


def test_measures_of_one_path(tmp_path):
    times = compute_path_times(tmp_path, [1, 1, 3, 2, "", 3, 4, 1])
    assert get_column(times, "first_fixation") == [100, 0, 300, 700]
    assert get_column(times, "go_past") == [300, 0, 300 + 400 + 500 + 600, 700 + 800]
    assert get_column(times, "selective_go_past") == [300, 0, 300 + 600, 700]
    assert get_column(times, "mean_fixation") == [1100 / 3, 400, 450, 700]
    assert times.rows["fixation_count"].tolist() == [3, 1, 2, 1]
    assert times.rows["skip"].tolist() == [0, 1, 0, 0]
    assert times.rows["regression_in"].tolist() == [1, 1, 0, 0]


def test_unfixated_word_has_null_durations_and_zero_counts(tmp_path):
    word = compute_path_times(tmp_path, [1, 3]).rows.iloc[1]
    assert word[["first_fixation", "go_past", "selective_go_past", "mean_fixation"]].isna().all()
    assert word[["fixation_count", "skip", "regression_in"]].tolist() == [0, 1, 0]


@given(
    st.lists(st.lists(st.integers(OFF_WORD, 5), min_size=1, max_size=12), min_size=1, max_size=3)
)
def test_measures_match_reference_implementation(paths):
    expected = {}
    for reader, path in enumerate(paths):
        on_words = [word for word in path if word != OFF_WORD]
        for word in set(on_words):
            start = path.index(word)
            end = next((n for n, other in enumerate(path) if other > word), len(path))
            window = range(start, end)
            expected[reader, word] = [
                2**start if window else 0,
                sum(2**n for n in window),
                sum(2**n for n in window if path[n] == word),
                path.count(word),
                any(a > b == word for a, b in zip(on_words, on_words[1:], strict=False)),  # noqa: RUF007
            ]
    rows = [(r, 0, word, 2.0**n) for r, path in enumerate(paths) for n, word in enumerate(path)]
    fixations = pd.DataFrame(rows, columns=["reader", "text", "word", "duration"])
    actual = compute_fixation_measures(fixations).to_numpy().tolist()
    assert {(reader, word): values for reader, word, *values in actual} == expected


def test_ucl_measures_match_publication(real_data):
    corpus = real_data.get_corpus("ucl")
    published = corpus.extra_measures.set_index(["reader", "word"])
    assert list(published) == ["first_fixation", "go_past", "selective_go_past"]
    assert len(published) == 81_109
    assert compute_from_fixations(corpus)[list(published)].equals(published)
    # Reading those columns changes neither the checksum nor what `early: paper` means.
    assert corpus.checksum == replace(corpus, extra_measures=None).checksum
    assert not corpus.has_selective_go_past


def test_measures_match_data_viewer(viewer_reports):
    columns = ["text=unique_paragraph_id"]
    selection = Selection.parse(columns, ["repeated_reading_trial=False"])
    options = CorpusOptions(measures=("skip=IA_SKIP",))
    corpus = import_corpus(viewer_reports, selection, options, mend=False).corpus
    computed = compute_from_fixations(corpus)
    reported = corpus.extra_measures.fillna(0).set_index(["reader", "word"]).loc[computed.index]
    assert len(computed) > 2000
    for name in ("first_fixation", "fixation_count", "skip", "regression_in"):
        assert computed[name].tolist() == reported[name].tolist()
    # Data Viewer leaves a fixation off any word out of the go-past time. UCL counts it, as we do.
    excess = computed["go_past"] - reported["go_past"]
    off_word = corpus.fixations["duration"][corpus.fixations["word"] == OFF_WORD]
    assert excess[excess != 0].tolist() == off_word.tolist()


def test_trial_without_fixations_is_not_counted_as_unfixated(tmp_path):
    words = [f"{r},{t},{n},w{n},100,100" for r in "ab" for t in (1, 2) for n in (1, 2, 3, 4)]
    trials = ["a,1", "a,2", "b,2"]
    files = {
        "measures": "\n".join(["reader,text,position,word,first_pass,total", *words]),
        "fixations": "reader,text,position,duration\n"
        + "".join(f"{trial},{n},100\n" for trial in trials for n in (1, 2, 3, 4)),
    }
    corpus = build_corpus(tmp_path, **files)
    observed = standardize_measure(corpus, compute_reading_times(corpus), "fixation_count")
    assert np.bincount(observed.word).tolist() == [1] * 4 + [2] * 4
    assert observed.notes["words of readings with no fixations, left out of fixation_count"] == 4

    corpus = replace(corpus, fixations=corpus.fixations[corpus.fixations["text"] == 0])
    with pytest.raises(ViewUnavailableError, match="has texts with no fixations"):
        standardize_measure(corpus, compute_reading_times(corpus), "go_past")


def test_trimming_recomputes_only_the_given_values_that_it_changes(tmp_path):
    corpus = build_corpus(
        tmp_path,
        texts=TEXTS,
        measures="reader,text,position,word,total,go_past,fixation_count\n"
        "a,1,1,w1,100,,1\na,1,2,w2,200,300,2\na,1,3,w3,100,95,7\n",
        fixations="reader,text,position,duration\n"
        + "".join(f"a,1,{n},100\n" for n in (2, 1, 2, 3)),
    )
    times = compute_reading_times(corpus)
    assert get_column(times, "go_past") == [100, 100, 95, 0]
    assert get_column(times, "fixation_count") == [1, 1, 7, 0]


def test_first_run_gives_no_skip(tmp_path):
    """With a first run for every fixated word, no time means never fixated, and not skipped."""
    rows = "reader,text,position,word,first_pass,total\na,1,1,x,90,90\nb,1,1,x,0,{}\n"
    assert "skip" not in compute_reading_times(build_corpus(tmp_path, measures=rows.format(0))).rows
    strict = compute_reading_times(build_corpus(tmp_path, measures=rows.format(80)))
    assert get_column(strict, "skip") == [0, 1]


def observe_measure(directory, name, values):
    """Return the observations of `values` [readers, 1 + words], in a test and a training text."""
    rows = [
        f"r{reader},{text},{n},w{n},{value}"
        for (reader, n), value in np.ndenumerate(values)
        for text in (1, 2)
        if n
    ]
    content = "\n".join([f"reader,text,position,word,measure:{name}", *rows])
    corpus = build_corpus(directory, measures=content)
    return standardize_measure(corpus, compute_reading_times(corpus), name)


@pytest.mark.parametrize("name", ["skip", "custom_flag"])
def test_mean_of_binary_measure_is_linear_in_its_rate(tmp_path, name):
    rng = np.random.default_rng(0)
    # Readers differ in their rates, and one never skips.
    values = (rng.random((6, 101)) < np.linspace(0, 0.9, 6)[:, None]).astype(int)
    observed, rates = observe_measure(tmp_path, name, values), values[:, 1:].mean(axis=0)
    request = ViewRequest("own", name, "mean", "token")
    continuous = build_view(observed, replace(request, target="continuous")).counts[:, 1]
    assert np.corrcoef(continuous, rates)[0, 1] == pytest.approx(1)
    bins = pd.Series(build_view(observed, request).counts.argmax(axis=1)).groupby(rates)
    assert (bins.nunique() == 1).all()
    assert bins.first().is_monotonic_increasing and bins.first().nunique() > 2


@pytest.mark.parametrize("bins", ["quantile", "paper"])
def test_union_separates_binary_values_at_any_rate(tmp_path, bins):
    rng = np.random.default_rng(0)
    values = [(rng.random((4, 51)) < rate).astype(int) for rate in (0.95, 0.3)]
    observed = pool_observations([observe_measure(tmp_path, "skip", part) for part in values])
    counts = build_view(observed, ViewRequest("own", "skip", "union", "token", bins)).counts
    skips = np.concatenate([part[:, 1:].sum(axis=0) for part in values])
    assert (counts[:, 5].tolist(), counts[:, 1].tolist()) == (skips.tolist(), (4 - skips).tolist())


def test_union_bins_a_count_as_itself(tmp_path):
    observed = observe_measure(tmp_path, "fixation_count", np.tile([0, 0, 1, 2, 5, 9], (2, 1)))
    view = build_view(observed, ViewRequest("own", "fixation_count", "union", "token"))
    assert view.counts.argmax(axis=1).tolist() == [0, 1, 2, 5, 5]
    assert not np.isnan(observed.z).any()


def test_custom_measure_keeps_zero_and_negative_values(tmp_path):
    observed = observe_measure(tmp_path, "n400", np.array([[0, -2, 0, 2, np.nan]] * 2))
    assert observed.z[:4] == pytest.approx([-1, 0, 1, np.nan], nan_ok=True)


@pytest.mark.parametrize("scale", [1e-13, 1e-7, 1e9])
def test_custom_measure_is_invariant_to_its_unit(tmp_path, scale):
    values = np.random.default_rng(0).normal(size=(3, 11))
    values[0] = 0.1  # a reader with no variance
    expected = observe_measure(tmp_path, "n400", values).z
    assert observe_measure(tmp_path, "n400", values * scale).z == pytest.approx(expected)
    assert expected[20:].std() == pytest.approx(0.9**0.5)


@pytest.mark.parametrize(
    ("column", "values"), [("total", (90, 0)), ("measure:fixation_count", (1, 0))]
)
def test_unfixated_word_is_skipped_whatever_its_flag(tmp_path, column, values):
    rows = [f"a,1,{n},w{n},0,{value}" for n, value in enumerate(values, 1)]  # no row for w3 and w4
    measures = "\n".join([f"reader,text,position,word,measure:skip,{column}", *rows])
    times = compute_reading_times(build_corpus(tmp_path, texts=TEXTS, measures=measures))
    assert get_column(times, "skip") == [0, 1, 1, 1]
    assert times.notes["words with no row, taken as not fixated"] == 2
