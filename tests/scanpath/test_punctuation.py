import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.text import Text
from harness.gaze.paths import Paths, build_linear_paths
from harness.scanpath.punctuation import DisplayedWords

TOKENS = st.sampled_from(["a", "bc", "", ",", "...", "(", ")", '"', "``", "n't", "$", "&"])


@pytest.mark.parametrize(
    ("tokenized", "expected"),
    [
        ("it 's slow -- very , very slow .", "it's slow-- very, very slow."),
        ("... we ca n't ( yet ) , `` really ''", "...we can't (yet), ``really''"),
        ('" No , " he said of " it " & $ 5 .', '"No," he said of "it" & $5.'),
        ("Already spaced, it stays.", "Already spaced, it stays."),
        ("? !", "?!"),
    ],
)
def test_punctuation_is_reattached(tokenized, expected):
    displayed = DisplayedWords.from_tokens(
        Text.from_tokens([['"', "x"], tokenized.split(), [",", "y"]])
    )
    assert displayed.text.to_sentences() == [['"x'], expected.split(), [",y"]]


def test_fixation_visits_every_token_of_its_word():
    displayed = DisplayedWords.from_tokens(Text.from_tokens([["a", "b", "."], ["ca", "n't", "go"]]))
    fixated = Paths(np.array([2, 1, 2]), np.array([2, 1]))
    paths, fixations = displayed.expand_paths(fixated, np.array([1, 0]))
    assert (paths.to_lists(), fixations.tolist()) == ([[3, 1, 2], [2, 3]], [0, 1, 1, 2, 2])


@given(st.lists(st.lists(TOKENS, min_size=1, max_size=8), min_size=1, max_size=4))
def test_linear_path_expands_to_all_tokens(sentences):
    text = Text.from_tokens(sentences)
    displayed = DisplayedWords.from_tokens(text)
    assert list(map("".join, displayed.text.to_sentences())) == list(map("".join, sentences))
    paths, _ = displayed.expand_paths(
        build_linear_paths(displayed.text.lengths), np.arange(len(text))
    )
    assert paths.to_lists() == build_linear_paths(text.lengths).to_lists()


@pytest.mark.parametrize("task", ["sst2", "mrpc"])
def test_glue_has_no_standalone_punctuation(real_data, task):
    tokens = real_data.get_task(task).test.text
    punctuation = {",", ".", "'s", "n't", '"', "("}
    assert punctuation & set(tokens.forms)
    assert not punctuation & set(DisplayedWords.from_tokens(tokens).text.forms)
