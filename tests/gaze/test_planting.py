"""The positive control's view: what it encodes, and which labels it may read."""

from dataclasses import replace

import numpy as np
import pytest

from harness.data.tasks.task import Split, Task
from harness.data.text import Text
from harness.gaze.planting import plant_view
from harness.gaze.views import TokenView, TypeView
from harness.methods.lexicon import Lexicon
from tests.support.runs import build_run

NO_EXAMPLES = np.array([], dtype=int)


def build_task(kind, sentences, labels, label_count, parts=1):
    text = Text.from_spaced_words([sentence.split() for sentence in sentences], parts)
    train = Split(text, np.array(labels), np.arange(len(text)))
    return Task("task", kind, "accuracy", list("abcdefgh"[:label_count]), train, None, train, "")


def plant_words(words, task, strength=1.0, excluded=NO_EXAMPLES):
    text = Text.from_spaced_words([words.split()])
    view = TypeView(text, np.zeros((len(text.forms), 6), np.float32))
    planted = plant_view(view, task, excluded, strength, np.random.default_rng(0))
    return planted.slots.argmax(axis=1).tolist()


def test_tagging_plants_majority_tag_ranked_by_type_count():
    task = build_task(
        "tagging", ["the dog runs", "the cat run run run"], [0, 1, 2, 0, 1, 1, 2, 2], 3
    )
    assert plant_words("The dog, cat the run", task) == [1, 0, 0, 1, 2]


@pytest.mark.parametrize(("kind", "label_count"), [("classification", 2), ("regression", 1)])
def test_sentence_task_plants_sign_and_size_of_association(kind, label_count):
    negative, positive = ["a awful poor", "the awful"], ["a great fine", "the great"]
    labels = np.array([0, 0, 1, 1], float if kind == "regression" else int)
    task = build_task(kind, negative + positive, labels, label_count)
    assert plant_words("a the poor awful fine great", task) == [0, 0, 1, 2, 3, 4]


def test_pair_label_applies_to_both_sentences():
    task = build_task("classification", ["a x", "y", "a b", "c"], [0, 1], 2, parts=2)
    bins = plant_words("a x y b c", task)
    assert bins[1] == bins[2] != bins[3] == bins[4]


def test_disjoint_vocabularies_give_random_bins():
    task = build_task("classification", ["good", "bad"], [0, 1], 2)
    assert plant_words("x y z", task) == plant_words("x y z", task, strength=0.0)


@pytest.mark.parametrize("level", ["token", "type"])
def test_strength_is_planted_fraction_and_selections_are_nested(simulated, level):
    task, text = simulated.get_task("toy"), simulated.get_task("toy").train.text
    rows = np.zeros((len(text.tokens), 6))
    view = TokenView(text, rows, text, rows) if level == "token" else TypeView(text, rows)

    def get_bins(strength):
        planted = plant_view(view, task, NO_EXAMPLES, strength, np.random.default_rng(0))
        return (planted.counts if level == "token" else planted.slots).argmax(axis=1)

    is_correct = [get_bins(strength) == get_bins(1) for strength in (0, 0.3, 0.7)]
    assert np.mean(is_correct, axis=1) == pytest.approx([1 / 6, 5 / 12, 3 / 4], abs=0.05)
    assert (np.diff(np.array(is_correct, int), axis=0) >= 0).all()


@pytest.fixture
def get_planted_slots(toy_data, monkeypatch):
    """Return a function that builds a run on a task, and returns its lexicon and the run."""
    views = []
    gaze_view = Lexicon.gaze_view

    def record_view(method, setup):
        views.append(gaze_view(method, setup))
        return views[-1]

    monkeypatch.setattr(Lexicon, "gaze_view", record_view)

    def get_slots(name, task, **axes):
        axes |= {"task": name, "method": "lexicon", "signal": "planted"}
        run = build_run(toy_data, replaced_task=task, **axes)
        return views[-1].slots, run

    return get_slots


def shuffle_labels(split, items=slice(None)):
    labels = split.labels.copy()
    labels[items] = np.random.default_rng(0).permutation(labels[items])
    return replace(split, labels=labels)


@pytest.mark.parametrize("name", ["toy", "sst2", "rte", "stsb"])
@pytest.mark.parametrize(("k", "seed"), [(48, 3), (None, 4)])
def test_only_training_labels_are_planted(toy_data, get_planted_slots, name, k, seed):
    task = toy_data.get_task(name)
    task = replace(task, train=replace(task.train, units=np.arange(len(task.train))))
    axes = {"k": k, "seed": seed, "dev_size": 100}
    expected, run = get_planted_slots(name, task, **axes)

    changed = replace(task, test=shuffle_labels(task.test))
    if task.dev is None:
        changed = replace(changed, train=shuffle_labels(task.train, run.dev.units))
    else:
        changed = replace(changed, dev=shuffle_labels(task.dev))
    slots, changed_run = get_planted_slots(name, changed, **axes)
    assert changed_run.dev.checksum != run.dev.checksum
    assert np.array_equal(slots, expected)

    changed = replace(task, train=shuffle_labels(task.train))
    assert not np.array_equal(get_planted_slots(name, changed, **axes)[0], expected)


@pytest.mark.parametrize("name", ["toy", "rte", "stsb"])
def test_strength_zero_is_independent_of_labels(toy_data, get_planted_slots, name):
    task = toy_data.get_task(name)
    shuffled = replace(task, train=shuffle_labels(task.train))
    first, second = (get_planted_slots(name, t, strength=0.0)[0] for t in (task, shuffled))
    assert np.array_equal(first, second)


def test_selection_varies_by_seed_and_not_by_rerun(get_planted_slots):
    first, rerun, other_seed = (
        get_planted_slots("toy", None, strength=0.5, **axes)[0]
        for axes in ({}, {"rerun": 1}, {"seed": 1})
    )
    assert np.array_equal(first, rerun)
    assert not np.array_equal(first, other_seed)
