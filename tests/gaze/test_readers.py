"""The `readers` axis, corpora of means, and raw times."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.directory import DataDirectory
from harness.errors import InputError
from harness.gaze.readers import ReaderSelection, parse_readers, select_readers
from harness.gaze.requests import (
    PathsRequest,
    ReadingTimesRequest,
    ViewRequest,
    ViewUnavailableError,
)
from harness.gaze.view_cache import ViewCache
from harness.methods.scanpath.method import Scanpath
from harness.study.inputs import Inputs
from tests.support.builders import build_plan

GROUPS = {f"r{n}": "L1" if n < 5 else "L2" for n in range(8)}
TEXTS = pd.DataFrame(
    [(text, n, f"t{text}w{n}") for text in range(12) for n in range(1, 6)],
    columns=["text", "position", "word"],
)


def write_corpus(directory, **tables):
    directory.mkdir()
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """In `lab`, no L2 reader read text 11, and r7 read only text 1. `l2` is its L2 readers."""
    root, rng = tmp_path_factory.mktemp("readers"), np.random.default_rng(0)
    fixations = pd.DataFrame(
        [
            (reader, text, position, rng.integers(100, 400))
            for reader, group in GROUPS.items()
            for text in ([1] if reader == "r7" else range(12 if group == "L1" else 11))
            for position in rng.integers(1, 6, 6)
        ],
        columns=["reader", "text", "position", "duration"],
    )
    readers = pd.DataFrame(GROUPS.items(), columns=["reader", "group"])
    write_corpus(root / "lab", texts=TEXTS, fixations=fixations, readers=readers)
    l2_fixations = fixations[fixations["reader"].map(GROUPS) == "L2"]
    write_corpus(root / "l2", texts=TEXTS, fixations=l2_fixations)
    times = rng.uniform(100, 400, len(TEXTS))
    means = TEXTS.assign(word="m" + TEXTS["word"].str[-1], reader="mean", first_pass=times)
    write_corpus(root / "means", measures=means.assign(total=times + 9))
    return DataDirectory(root)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ALL", ReaderSelection()),
        ("native speakers", ReaderSelection("native speakers")),
        ("12", ReaderSelection(None, 12)),
        ("L2: 12", ReaderSelection("L2", 12)),
        ("L2:all", ReaderSelection("L2")),
        ("2:all", ReaderSelection("2")),
        ("2:12@3", ReaderSelection("2", 12, 3)),
    ],
)
def test_parse_readers(text, expected):
    assert ReaderSelection.parse(text) == expected


@pytest.mark.parametrize("text", ["", "0", "-3", "1.5", "L2:0", "L2:", "L2@1", "all@1", "L1,L2"])
def test_invalid_readers_are_rejected(text):
    with pytest.raises(ValueError, match="as in L2:12"):
        parse_readers(text)


@given(st.text("al12:@,.-", min_size=1) | st.just("all"), st.none() | st.integers(1, 99))
def test_any_group_name_round_trips(group, count):
    selection = ReaderSelection(group, count)
    assert ReaderSelection.parse(str(selection)) == selection


def test_draws_differ_and_are_nested_within_the_group(data):
    corpus = data.get_corpus("lab")
    samples = {
        (count, draw): set(select_readers(corpus, f"L1:{count}@{draw}").tolist())
        for count in (2, 3)
        for draw in range(20)
    }
    assert all(len(sample) == count for (count, _), sample in samples.items())
    assert all(samples[2, draw] < samples[3, draw] for draw in range(20))
    assert set().union(*samples.values()) == set(range(5))
    # Stored runs depend on the draws.
    assert [samples[2, draw] for draw in range(4)] == [{3, 4}, {3, 4}, {2, 3}, {2, 3}]


@pytest.mark.parametrize("measure", ["early", "skip"])
@pytest.mark.parametrize(("view", "level"), [("mean", "type"), ("union", "token")])
def test_group_view_equals_view_of_a_corpus_of_that_group(data, measure, view, level):
    cache = ViewCache(data)
    actual = cache.get_view(ViewRequest("lab", measure, view, level, readers="L2"))
    assert actual.checksum == cache.get_view(ViewRequest("l2", measure, view, level)).checksum
    assert actual.checksum != cache.get_view(ViewRequest("lab", measure, view, level)).checksum


def test_group_paths_equal_paths_of_a_corpus_of_that_group(data):
    cache, request = ViewCache(data), PathsRequest("lab", readers="L2")
    assert cache.get_paths(request).checksum == cache.get_paths(PathsRequest("l2")).checksum
    note = "sentences that no reader of `readers: L2` read, left out"
    assert cache.get_notes("lab", request)[note] == 1


@pytest.mark.parametrize(
    ("readers", "reason"),
    [
        ("l2", r"lab has no reader group 'l2' \(its groups: L1, L2\)"),
        ("L2:4@5", r"lab has fewer than 4 readers in the group 'L2' \(3\)"),
    ],
)
def test_impossible_selection_is_unavailable(data, readers, reason):
    with pytest.raises(ViewUnavailableError, match=reason):
        ViewCache(data).get_view(ViewRequest("lab", "early", "mean", "token", readers=readers))


def test_count_that_names_a_group_is_ambiguous(data):
    corpus = replace(data.get_corpus("lab"), reader_groups={"r0": "1", "r1": "2"})
    with pytest.raises(ViewUnavailableError, match="2:all for the group, or all:2 for a sample"):
        select_readers(corpus, "2@1")
    assert select_readers(corpus, parse_readers("2:all")).tolist() == [1]
    expected = select_readers(data.get_corpus("lab"), "2@1").tolist()
    assert select_readers(corpus, parse_readers("all:2@1")).tolist() == expected


def test_later_draw_without_held_out_text_is_an_error(data):
    corpus = data.get_corpus("lab")
    draw = next(n for n in range(50) if select_readers(corpus, f"L2:1@{n}").tolist() == [7])
    request = ViewRequest("lab", "early", "mean", "token", readers=f"L2:1@{draw}")
    with pytest.raises(InputError, match=r"no held-out text .* Use a larger count"):
        ViewCache(data).get_view(request)


def test_seed_draws_the_same_readers_for_an_arm_and_its_controls(tmp_path):
    grid = {"method": "lexicon", "corpus": "planted", "readers": 2}
    plan = build_plan(tmp_path, grid | {"signal": ["gaze", "permuted", "surface"]}, seeds=3)
    specs = [run.spec for run in plan.runs if run.spec.method.name == "lexicon"]
    views = {(spec.seed, dict(spec.inputs)["gaze"]) for spec in specs}
    assert (len(specs), len(views), len({view for _, view in views})) == (9, 3, 3)


def test_scanpath_control_uses_the_generators_readers():
    for seed_index in range(5):
        arm, control = (
            Scanpath(corpus="lab", readers="L1:2", signal=signal)
            .resolve_for_seed(seed_index)
            .get_input_requests()
            for signal in ("gaze", "surface")
        )
        expected = PathsRequest("lab", readers=f"L1:2@{seed_index % 3}")
        assert arm["generator"].paths == control["paths"] == expected


@pytest.mark.parametrize("corpus", ["means", "lab+means"])
def test_corpus_of_means_has_no_union_or_token_variance(data, corpus):
    cache = ViewCache(data)
    for view, level in [("union", "token"), ("union", "type"), ("variance", "token")]:
        with pytest.raises(ViewUnavailableError, match="means has one value a word"):
            cache.get_view(ViewRequest(corpus, "total", view, level))
    assert cache.get_view(ViewRequest(corpus, "total", "variance", "type")).slots.any()
    with pytest.raises(ViewUnavailableError, match="means has no first-pass skips"):
        cache.get_view(ViewRequest(corpus, "skip", "mean", "token"))


def test_raw_times_are_the_recorded_milliseconds(data):
    raw = ViewCache(data).get_raw_times(ReadingTimesRequest("lab", trim_start=False, readers="L2"))
    words = np.array(raw.text.forms)[raw.text.tokens[raw.rows["token"]]]
    fixations = pd.read_csv(data.path / "l2/fixations.csv").merge(TEXTS)
    expected = fixations.groupby(["reader", "word"])["duration"].sum()
    assert raw.rows.set_index(["reader", words])["total"].dropna().to_dict() == expected.to_dict()
    assert set(raw.rows["group"]) == {"L2"}
    assert raw.splits.tolist() == ["test", *["train"] * 8, "dev", "test"]


def test_raw_times_are_a_run_input_without_the_test_sentences(tmp_path, simulated):
    (tmp_path / "toy").symlink_to(simulated.path / "toy")
    sentences = simulated.get_task("toy").test.text.to_sentences()
    leaked = max(sentences, key=len)
    words = pd.DataFrame({"text": 99, "position": range(1, len(leaked) + 1), "word": leaked})
    write_corpus(tmp_path / "own", measures=pd.concat([TEXTS, words]).assign(reader="a", total=90))
    inputs = Inputs(DataDirectory(tmp_path))
    raw = inputs.load_input(ReadingTimesRequest("own"), "toy")
    assert list(raw.text.forms) == TEXTS["word"].tolist()
    assert raw.rows["total"].tolist() == [90] * len(TEXTS)


def test_pooled_raw_times_have_the_common_measures(data):
    cache = ViewCache(data)
    raw = cache.get_raw_times(ReadingTimesRequest("lab+means"))
    assert list(raw.rows) == ["corpus", "reader", "group", "token", "early", "late", "total"]
    assert raw.rows["token"][raw.rows["corpus"] == "means"].tolist() == list(range(60, 120))
    assert raw.checksum != cache.get_raw_times(ReadingTimesRequest("lab+means", False)).checksum
