"""Seeded property tests, from input files to every view, level and binning."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from harness.gaze.bins import assign_bins
from harness.gaze.reading_times import compute_reading_times
from harness.gaze.requests import ViewUnavailableError, list_view_requests
from harness.gaze.standardization import standardize_measure
from harness.gaze.views import build_view
from harness.registries.aggregations import AGGREGATIONS
from tests.support.builders import build_corpus

LAYOUTS = ("fixations", "measures", "first pass and fixations")
FACTORS = (1 / 3, 0.7, 1.1, np.pi, 7 / 3)
"""None is exact in binary, so each puts float error into values that tie."""
CUT_DURATIONS = np.array([150, 200, 250, 250, 350, 350, 400, 450])
"""Two texts of these have mean 300 and SD 100, which puts six of them on the paper's cuts."""


@dataclass(frozen=True)
class Experiment:
    words: pd.DataFrame
    fixations: pd.DataFrame
    """`reader`, `text`, `position` (0 is off any word) and `duration`, in time order."""

    def compute_measures(self):
        """Compute the measures one fixation at a time, independently of the implementation."""
        rows = []
        for (reader, text), trial in self.fixations.groupby(["reader", "text"], sort=False):
            first_pass, total, furthest, in_first_pass = {}, {}, 0, None
            for position, duration in zip(trial["position"], trial["duration"], strict=True):
                if position > furthest or position == in_first_pass:
                    furthest = in_first_pass = position
                    first_pass[position] = first_pass.get(position, 0) + duration
                else:
                    in_first_pass = None
                total[position] = total.get(position, 0) + duration
            for position in range(1, self.words["position"].max() + 1):
                rows.append((reader, text, position, first_pass.get(position), total.get(position)))
        columns = ["reader", "text", "position", "first_pass", "total"]
        return pd.DataFrame(rows, columns=columns).merge(self.words)

    def to_corpus(self, directory, layout):
        fixations = self.fixations.astype({"position": object}).replace({"position": {0: ""}})
        tables = {"texts": self.words, "fixations": fixations}
        if layout == "measures":
            tables = {"measures": self.compute_measures()}
        elif layout != "fixations":
            tables["measures"] = self.compute_measures().drop(columns="total")
        return build_corpus(
            directory, **{name: t.to_csv(index=False) for name, t in tables.items()}
        )

    def shuffle_readers(self, rng):
        """Rename readers so that their sort order reverses, and shuffle the trials."""
        readers = sorted(set(self.fixations["reader"]))
        names = {reader: f"Zoë {len(readers) - n}" for n, reader in enumerate(readers)}
        trial = self.fixations.groupby(["reader", "text"]).ngroup()
        order = np.argsort(rng.permutation(trial.max() + 1)[trial], kind="stable")
        return replace(self, fixations=self.fixations.iloc[order].replace({"reader": names}))

    def scale_durations(self, reader, factor):
        factors = np.where(self.fixations["reader"] == reader, factor, 1)
        durations = self.fixations["duration"] * factors
        return replace(self, fixations=self.fixations.assign(duration=durations))


def build_experiment(rng, texts, length, trials):
    """Text 1 is held out, and so are 10 and 11."""
    words = [
        (text, position, rng.choice(["the", "a", "dog", "ran", "far", "Dog", "home", "sat"]))
        for text in range(1, texts + 1)
        for position in range(1, length + 1)
    ]
    fixations = [(*trial, *fixation) for trial, path in trials.items() for fixation in path]
    return Experiment(
        pd.DataFrame(words, columns=["text", "position", "word"]),
        pd.DataFrame(fixations, columns=["reader", "text", "position", "duration"]),
    )


def build_random_experiment(rng, durations):
    """Skips, regressions, refixations, looks off any word, and texts that a reader did not read."""
    trials = {}
    for reader in ("r0", "r1", "r2", "r3"):
        for text in range(1, 12):
            if reader == "r0" or rng.random() < 0.8:
                path = np.cumsum(rng.choice([-2, -1, 0, 1, 1, 1, 2], rng.integers(2, 10))) % 6
                path = np.append(rng.integers(1, 4), path)
                trials[reader, text] = zip(path, durations(len(path)), strict=True)
    return build_experiment(rng, 11, 5, trials)


def build_continuous_durations(rng):
    return build_random_experiment(rng, lambda n: rng.lognormal(5.4, 0.4, n))


def build_tied_durations(rng):
    return build_random_experiment(rng, lambda n: rng.choice([100, 200, 300], n))


def build_two_pass_experiment(rng, early, late, readers=("r0", "r1", "r2")):
    """Each reader passes over each word twice. The functions give the times on a text's words."""
    trials = {}
    for n, reader in enumerate(readers):
        for text in (1, 2, 3):
            times = np.concatenate([early(n, text), late(n, text)])
            length = len(times) // 2
            trials[reader, text] = zip([*range(1, length + 1)] * 2, times, strict=True)
    return build_experiment(rng, 3, length, trials)


def build_values_on_cuts(rng):
    return build_two_pass_experiment(
        rng, *[lambda reader, text: rng.permutation(CUT_DURATIONS)] * 2
    )


def build_values_near_cuts(rng):
    def get_times(reader, text):
        return rng.permutation(CUT_DURATIONS) + rng.choice([-1e-4, 0, 1e-4], 8)

    return build_two_pass_experiment(rng, get_times, get_times)


def build_zero_variance_reader(rng):
    """The first reader's Late time is the same on every training word, but not on held-out ones."""

    def get_late_times(reader, text):
        return np.full(8, 200) if reader == 0 and text > 1 else rng.uniform(199, 201, 8)

    return build_two_pass_experiment(
        rng, lambda reader, text: rng.integers(100, 400, 8), get_late_times
    )


def build_equal_variances(rng):
    """Two readers differ by the same amount on every word."""
    signs = rng.permutation([-1, 1] * 4)

    def get_times(reader, text):
        return 300 + signs * (50, -70)[reader]

    return build_two_pass_experiment(rng, get_times, get_times, readers=("r0", "r1"))


MEASURES = ("early", "late", "total")
BUILDERS = [
    build_continuous_durations,
    build_tied_durations,
    build_values_on_cuts,
    build_values_near_cuts,
    build_zero_variance_reader,
    build_equal_variances,
]


def compute_view_checksums(corpus):
    """Return each view's checksum, or the reason that it is unavailable."""
    times, views = compute_reading_times(corpus), {}
    observed = {measure: standardize_measure(corpus, times, measure) for measure in MEASURES}
    for request in list_view_requests("own"):
        try:
            views[request] = build_view(observed[request.measure], request).checksum
        except ViewUnavailableError as reason:
            views[request] = str(reason)
    return views


@pytest.fixture(params=product(BUILDERS, LAYOUTS), ids=lambda p: f"{p[0].__name__}, {p[1]}")
def scenario(request):
    """Return an experiment, its file layout, and a separately seeded random generator."""
    rng = np.random.default_rng(request.param_index)
    build, layout = request.param
    return build(rng), layout, rng


def test_views_are_invariant_to_reader_names_order_and_speed(tmp_path, scenario):
    experiment, layout, rng = scenario
    before = compute_view_checksums(experiment.to_corpus(tmp_path, layout))
    assert len(set(before.values())) > 4
    assert (
        compute_view_checksums(experiment.shuffle_readers(rng).to_corpus(tmp_path, layout))
        == before
    )
    for reader in ("r0", "r1"):
        scaled = experiment.scale_durations(reader, rng.choice(FACTORS))
        assert compute_view_checksums(scaled.to_corpus(tmp_path, layout)) == before


def test_early_plus_late_equals_total(tmp_path, scenario):
    experiment, layout, rng = scenario
    experiment = experiment.scale_durations("r0", rng.choice(FACTORS))
    rows = compute_reading_times(experiment.to_corpus(tmp_path, layout), trim_start=False).rows
    early, late, total = (rows[measure].fillna(0).to_numpy() for measure in MEASURES)
    assert early + late == pytest.approx(total, rel=1e-12)
    expected = experiment.compute_measures().sort_values(["reader", "text", "position"])
    expected = expected[["first_pass", "total"]].astype(float).fillna(0).to_numpy()
    assert np.column_stack([early, total]) == pytest.approx(expected, rel=1e-12)
    assert np.array_equal(rows["late"].isna(), expected[:, 0] == expected[:, 1])


def test_zero_variance_reader_held_out_values_are_dropped(tmp_path):
    corpus = build_zero_variance_reader(np.random.default_rng(0)).to_corpus(tmp_path, "measures")
    observed = standardize_measure(corpus, compute_reading_times(corpus), "late")
    assert sorted(observed.notes.values()) == [0, 8]
    assert (len(observed.z), observed.z[:16].tolist()) == (72 - 8, [0] * 16)


def test_changed_duration_changes_every_affected_view(tmp_path):
    experiment = build_values_on_cuts(np.random.default_rng(0))
    fixations = experiment.fixations.copy()
    fixations.loc[fixations.index[fixations["text"] == 2][0], "duration"] = 3000
    before, after = (
        compute_view_checksums(variant.to_corpus(tmp_path, "measures"))
        for variant in (experiment, replace(experiment, fixations=fixations))
    )
    changed = {(r.measure, r.view) for r in before if before[r] != after[r]}
    assert changed == {(m, v) for m in ("early", "total") for v in AGGREGATIONS}


@pytest.mark.parametrize("factor", FACTORS)
def test_value_on_cut_is_in_upper_bin_at_any_scale(tmp_path, factor):
    experiment = build_two_pass_experiment(
        np.random.default_rng(0), *[lambda reader, text: CUT_DURATIONS] * 2
    )
    corpus = experiment.scale_durations("r0", factor).to_corpus(tmp_path, "fixations")
    for measure in MEASURES:
        z = standardize_measure(corpus, compute_reading_times(corpus), measure).z
        assert (
            assign_bins(z, "paper", np.ones(len(z), int)).tolist() == [1, 2, 3, 3, 4, 4, 5, 5] * 9
        )


@pytest.mark.parametrize("binning", ["paper", "quantile"])
def test_binning_ignores_float_error_only(binning):
    # Multiples of 1/1024 lie halfway between two roundings to nine decimals.
    values = np.repeat(np.arange(-1024, 1025) / 1024, 4)
    noise = np.tile([0, 1e-15, -1e-15, 0], len(values) // 4)
    for shift in range(1, 5):
        weights = np.ones(len(values), int)
        weights[: 4 * shift] = 0
        exact = assign_bins(values, binning, weights)
        assert np.array_equal(assign_bins(values + noise, binning, weights), exact)
    distinct = assign_bins(0.5 + 1e-7 * np.arange(-2, 3), binning, np.ones(5, int))
    assert distinct.tolist() == ([3, 3, 4, 4, 4] if binning == "paper" else [1, 2, 3, 4, 5])
