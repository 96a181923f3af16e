import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.synonyms import Synonyms, read_synonyms
from harness.errors import InputError
from harness.methods.eda import Augmenter
from tests.support.runs import build_run

SYNONYMS = Synonyms({"film": ["motion picture"], "good": ["fine"]})


def build_augmenter(seed=0):
    return Augmenter(SYNONYMS, random.Random(seed))


@pytest.mark.parametrize(
    ("word", "expected"),
    [('"Film,', ['"Motion', "picture,"]), ("GOOD!", ["FINE!"]), ("the", ["the"])],
)
def test_replace_preserves_case_and_punctuation(word, expected):
    assert build_augmenter().replace_synonyms([word]) == expected


def test_edit_fraction_is_one_tenth():
    words = ["good"] * 25
    assert build_augmenter().replace_synonyms(words).count("fine") == 2
    assert build_augmenter().insert_synonyms(words).count("fine") == 2
    assert len(build_augmenter().delete_words(words * 400)) == pytest.approx(9000, rel=0.02)


@given(st.lists(st.sampled_from(["a", "b", "?", ""]), min_size=1, max_size=30), st.integers(0, 99))
def test_edits_handle_text_without_synonyms(words, seed):
    assert (
        build_augmenter(seed).replace_synonyms(words)
        == build_augmenter(seed).insert_synonyms(words)
        == words
    )
    assert sorted(build_augmenter(seed).swap_words(words)) == sorted(words)
    assert 1 <= len(build_augmenter(seed).delete_words(words)) <= len(words)


def test_augmentation_keeps_originals_and_edits_both_sentences(toy_data):
    run, larger = (
        build_run(toy_data, task="rte", method="eda", eda_count=count) for count in (1, 3)
    )
    original, edited = run.train.text.to_sentences(), run.treatment.examples.text.to_sentences()
    assert edited[:96] == original
    assert larger.treatment.examples.text.to_sentences()[:192] == edited
    assert np.array_equal(run.treatment.examples.labels, np.tile(run.train.labels, 2))
    assert edited[96::2] != original[::2] and edited[97::2] != original[1::2]


def test_read_synonyms_returns_sorted_content_words(real_data):
    synonyms = read_synonyms(
        real_data.path / "wordnet", ["Movie,", "in", "will", "qzx", "5"]
    ).by_word
    assert list(synonyms) == ["movie"]
    assert {"film", "motion picture"} < set(synonyms["movie"])
    assert synonyms["movie"] == sorted(synonyms["movie"])


def test_missing_wordnet_error_names_path(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path}/corpora/wordnet.zip"):
        read_synonyms(tmp_path, ["film"])
