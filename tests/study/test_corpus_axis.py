"""`all`, `auto` and pools: languages, duplicate recordings and test-set sentences."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from harness.data.corpora.duplicates import have_common_recordings
from harness.data.directory import DataDirectory
from harness.data.shared_sentences import find_shared_sentences
from harness.data.text import Text
from harness.errors import InputError
from harness.gaze.reading_times import compute_reading_times
from harness.gaze.requests import PathsRequest, ViewRequest
from harness.gaze.view_cache import ViewCache
from tests.support.builders import build_plan


@pytest.fixture
def data(tmp_path, simulated):
    return shutil.copytree(
        simulated.path, tmp_path / "data", ignore=shutil.ignore_patterns("lengths")
    )


def plan_lexicon(data, corpus):
    return build_plan(
        data.parent, {"method": "lexicon", "corpus": corpus}, simulation=None, data=data
    )


def list_ids(plan):
    return [run.spec.id for run in plan.runs]


def derive_corpus(data, name, transform):
    (data / name).mkdir()
    for file in ("texts.csv", "fixations.csv"):
        transform(pd.read_csv(data / "noise" / file)).to_csv(data / name / file, index=False)


def test_duplicate_changes_no_run(data):
    expected = list_ids(plan_lexicon(data, ["all", "auto"]))
    shutil.copytree(data / "planted", data / "second")
    plan = plan_lexicon(data, ["all", "auto"])
    assert list_ids(plan) == expected
    assert plan.left_out == {"second repeats recordings of planted": 1}
    assert plan.data_notes == [
        "second repeats recordings of planted, so `corpus: auto` leaves it out."
    ]


@pytest.mark.parametrize("form", ["totals", "means", "means with skips"])
def test_derived_measures_are_duplicates(data, simulated, form):
    corpus = simulated.get_corpus("planted")
    rows = compute_reading_times(corpus).rows[["reader", "word", "total"]]
    if form != "totals":
        rows = rows.fillna(0) if form == "means with skips" else rows
        rows = rows.groupby("word", as_index=False).mean().assign(reader="mean")
    words = corpus.words.iloc[rows["word"]]
    rows = rows.assign(
        position=rows["word"] + 1, word=words["word"].to_numpy(), text=words["text"].to_numpy()
    )
    (data / "derived").mkdir()
    rows.to_csv(data / "derived/measures.csv", index=False)
    derived = DataDirectory(data).get_corpus("derived")
    assert have_common_recordings(corpus, derived)
    assert not have_common_recordings(simulated.get_corpus("noise"), derived)


def test_real_reader_groups_are_not_duplicates(real_data):
    corpus = real_data.get_corpus("provo")
    is_even = corpus.measures["reader"] % 2 == 0
    halves = [
        replace(corpus, measures=corpus.measures[mask], fixations=None)
        for mask in (is_even, ~is_even)
    ]
    assert not have_common_recordings(*halves)
    assert have_common_recordings(halves[0], corpus)


def test_stated_language_selects_corpora(data):
    expected = list_ids(plan_lexicon(data, "noise"))
    for name, code in {"toy": "en", "noise": "da", "planted": "en-US"}.items():
        (data / name / "language.txt").write_text(code)
    plan = plan_lexicon(data, "all")
    assert plan.corpora == ["planted"]
    assert plan.left_out == {"noise is not in the language of toy (da, not en)": 1}
    assert list_ids(plan_lexicon(data, "noise")) == expected


def test_unstated_language_is_compared_by_words(data):
    derive_corpus(data, "foreign", lambda t: t.assign(word=t["word"] + "ø") if "word" in t else t)
    plan = plan_lexicon(data, ["all", "auto"])
    assert plan.corpora == ["noise", "noise+planted", "planted"]
    assert all("foreign is not in the language of toy" in reason for reason in plan.left_out)
    with pytest.raises(InputError, match="`auto` is ambiguous"):
        DataDirectory(data).get_default_scanpath_corpus()


def test_pool_puts_each_text_in_one_split(data):
    derive_corpus(data, "shifted", lambda table: table[table["text"] > 3])
    view_cache = ViewCache(DataDirectory(data))
    view = view_cache.get_view(ViewRequest("planted+shifted", "early", "mean", "token"))
    assert not find_shared_sentences(view.text, view.held_out_text)
    recorded = view_cache.get_paths(PathsRequest("planted+shifted"))
    splits = set(zip(map(tuple, recorded.text.to_sentences()), recorded.splits, strict=True))
    assert (len(recorded.text), len(splits)) == (985, 500)


def test_sentences_match_across_tokenisation():
    long_sentence = "The quick brown fox jumps over the lazy dog."
    gaze = ["It isn't (very) good.", long_sentence, "Fox.", "..."]
    test = [f"Look! {long_sentence}", "it is n't -LRB- very -RRB- good .", "?"]
    texts = (
        Text.from_spaced_words([sentence.split() for sentence in sentences])
        for sentences in (gaze, test)
    )
    assert find_shared_sentences(*texts) == [(0, 1), (1, 0)]


def test_test_sentences_are_excluded(data, simulated):
    request, paths = ViewRequest("noise", "early", "mean", "token"), PathsRequest("noise")
    view_cache = ViewCache(simulated)
    assert view_cache.get_paths(paths, "toy") is view_cache.get_paths(paths)
    full_view, full_paths = view_cache.get_view(request, "toy"), view_cache.get_paths(paths)
    sentence = full_view.text.to_sentences()[0]
    with (data / "toy/test.conllu").open("a") as file:
        for number, word in enumerate(sentence, start=1):
            file.write(f"{number}\t{word.upper()}\t_\tNOUN" + "\t_" * 6 + "\n")
        file.write("\n")
    view_cache = ViewCache(DataDirectory(data))
    assert (
        view_cache.get_view(request, "toy").text.to_sentences() == full_view.text.to_sentences()[1:]
    )
    recorded = view_cache.get_paths(paths, "toy")
    index = full_paths.text.to_sentences().index(sentence)
    assert sentence not in recorded.text.to_sentences()
    remaining = full_paths.sentences != index
    assert recorded.paths.lengths.tolist() == full_paths.paths.lengths[remaining].tolist()
    plan = plan_lexicon(data, "noise")
    assert plan.data_notes == [
        "Gaze sentences of noise in the test set of toy, left out for it: 1."
    ]
    notes = plan.inputs.collect_corpus_notes([planned.cell for planned in plan.cells])["noise"]
    assert notes["sentences in the test set of toy, left out for that task"] == 1
