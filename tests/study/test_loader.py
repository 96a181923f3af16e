from pathlib import Path

import pytest

from harness.errors import InputError
from harness.study.cells import build_cell, expand_grids
from harness.study.loader import BUNDLED_STUDIES, load_study, parse_option
from harness.study.unused_axes import check_options_affect_cells

GRID = "grids:\n  - task: pos\n    method: auxiliary\n"


def load_text(directory, text, **options):
    (directory / "mine.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_study(directory / "mine.yaml", **options)


@pytest.mark.parametrize("name", BUNDLED_STUDIES)
@pytest.mark.parametrize("quick", [False, True])
def test_bundled_study_round_trips(tmp_path, name, quick):
    source = load_study(name, quick=quick)
    assert source.study.name == (f"{name}-quick" if quick else name)
    assert len(source.study.seeds) >= 5
    assert load_text(tmp_path, source.to_yaml()).to_yaml() == source.to_yaml()


@pytest.mark.parametrize(("k", "quick"), [("full", 200), ("[500, full]", 200), ("[100, 50]", 50)])
def test_quick_sizes_do_not_exceed_study_sizes(tmp_path, k, quick):
    (grid,) = load_text(tmp_path, f"{GRID}defaults: {{k: {k}}}", quick=True).study.grids
    assert (grid["k"], grid["dev_size"]) == ([quick], [200])


def test_values_are_normalized(tmp_path):
    text = GRID + "    Lambda: [1e-5, 1, 1.0]\n    K: [Full, 200]\n    corpus: [no, ucl + provo]\n"
    study = load_text(tmp_path, text.replace("\n", "\r\n").encode("utf-16")).study
    assert study.name == "mine"
    assert study.grids[0]["lambda"] == [1e-5, 1.0]
    assert study.grids[0]["k"] == ["full", 200]
    assert study.grids[0]["corpus"] == ["no", "provo+ucl"]


def test_smart_quotes_and_whitespace_are_normalized(tmp_path):
    plain = load_text(
        tmp_path, GRID + "    corpus: ['ucl', provo]\n    k: [200,1000]\nname: 'a b'\n"
    )
    edited = "\ufeff" + GRID.replace(" ", "\xa0") + "\t\n\t# note\n    k:\t[2e2, 1e3]\t\n"
    edited += "    corpus: [\u2018ucl\u2019, provo]\nname: \u201ca b\u201d\n"
    assert load_text(tmp_path, edited).study == plain.study


def test_grid_supports_merge_key(tmp_path):
    text = "grids:\n  - &first {task: pos, method: lexicon, k: 5}\n  - {<<: *first, k: 6}\n"
    assert load_text(tmp_path, text).study.grids[1] == {
        "task": ["pos"],
        "method": ["lexicon"],
        "k": [6],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "    lamda: 1\n", "line 4: 'lamda' is not an axis. Did you mean 'lambda'"),
        (GRID + "    view: [mean, varience]\n", "line 4: .*Did you mean 'variance'"),
        (GRID + "    k: 0\n", "line 4: .*an integer >= 1 or full"),
        (GRID + "    k: 200, 500\n", r"line 4: .*\[a, b\]"),
        (GRID + "    lambda: .nan\n", "line 4"),
        (GRID + "    lambda: inf\n", "line 4"),
        (GRID + "    k: []\n", "line 4: 'k' has no values"),
        (GRID + "    k:\n", "line 4"),
        (GRID + "    task: chunk\n", "line 4: 'task' is given twice"),
        (GRID + "    lexicon_width: 9\n", "line 4: no method of this grid"),
        (GRID + "seed: 3\n", "line 4: .*Did you mean 'seeds'"),
        (GRID + "seeds: [1, 1]\n", "line 4: .*twice"),
        (GRID + "seeds: 999999999\n", "line 4: .*10,000"),
        (GRID + "alpha: 5\n", "line 4: 'alpha'"),
        (GRID + "name: ../up\n", "line 4: .*slashes"),
        (GRID + "margins:\n  acuracy: 1\n", "line 5: .*'accuracy'"),
        (
            GRID + "versus:\n  - arm: {view: mean}\n    refrence: {view: union}\n",
            "line 6: .*'reference'",
        ),
        (GRID.replace("grids", "grid"), "line 1: .*Did you mean 'grids'"),
        ("grids:\n  task: pos\n", "line 1: 'grids' takes a list"),
        ("grids:\n  - task: pos\n", "line 2: this grid has no 'method'"),
        ("grids:\n\t- task: pos\n", "line 2: not valid YAML"),
        (GRID + "tune:\n  ranges:\n    hiden: {low: 1, high: 2}\n", "line 6: .*'hidden'"),
        (GRID + "tune:\n  ranges:\n    hidden: {low: 0, high: 2}\n", "line 6: .*>= 1"),
        (GRID + "tune:\n  ranges:\n    lambda: {low: 2, high: 1}\n", "line 6: 'low' must"),
        (GRID + "tune:\n  ranges:\n    lambda: {lo: 2, high: 1}\n", "line 6: .*'low'"),
        (GRID + "    k: 1.000\n", "line 4: .*thousands"),
        (GRID + "    k: [500, 1,500]\n", "line 4: '1,500' may be one number or two"),
        (GRID + "    lambda: [0,05]\n", "line 4: '0,05' may be one number or two"),
        (GRID + "k: 5\n", "line 4: 'k' is an axis"),
        (GRID + "primary: [{aginst: baseline}]\n", "line 4: .*Did you mean 'against'"),
        (GRID + "name: a\x07\n", "line 4: .*control character"),
        ("", "line 1"),
        ("a: &a [*a]\n", "line 1: over"),
    ],
)
def test_error_names_line_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=f"mine.yaml, {message}"):
        load_text(tmp_path, text)


def test_alias_bomb_is_rejected(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="fewer aliases"):
        load_text(tmp_path, "\n".join(["a0: &a0 [x]", *levels]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 5_000}]", "fewer aliases"),
        (f"a: &a {'x' * 500_000}\nb: [{'{*a : 1}, ' * 5_000}]", "fewer aliases"),
        ("a: " + "[" * 1_000_000, "less nesting"),
        ("#" * 2_000_001, "up to 2,000,000 bytes"),
    ],
    ids=["long values", "long keys", "nesting", "size"],
)
def test_oversized_document_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    ("option", "seeds"), [("seeds=3", [0, 1, 2]), ("seeds=7,9", [7, 9]), ("seed=3", [3])]
)
def test_seeds_can_be_set(option, seeds):
    assert load_study("demo", replace=[option]).study.seeds == seeds


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("k=200,500", ["k=200,500"]),
        ({"k": "200,500"}, ["k=200,500"]),
        ({"lambda_": (0, 5), "K": 8}, ["lambda=0, 5", "K=8"]),
        ({"k": range(1, 3)}, ["k=1, 2"]),
    ],
)
@pytest.mark.parametrize("keyword", ["replace", "only"])
def test_option_forms_are_equivalent(keyword, options, expected):
    assert load_study("demo", **{keyword: options}) == load_study("demo", **{keyword: expected})


@pytest.mark.parametrize(("seeds", "expected"), [(3, [0, 1, 2]), ([3], [3]), ([1, 500], [1, 500])])
def test_seeds_mapping_distinguishes_count_from_list(seeds, expected):
    assert load_study("demo", replace={"seeds": seeds}).study.seeds == expected


@pytest.mark.parametrize("option", ["k", "k=many", "veiw=mean", "seeds=0", "simulation=x"])
def test_invalid_option_is_named(option):
    with pytest.raises(InputError, match=f"--set {option}"):
        load_study("demo", replace=[option])


@pytest.mark.parametrize("keyword", ["replace", "only"])
@pytest.mark.parametrize(
    ("option", "single", "pair"),
    [
        ("lambda=0,05", "0.05", "0, 5"),
        ("lambda=0,5", "0.5", "0, 5"),
        ("lambda=1,5", "1.5", "1, 5"),
        ("lambda=0,1,0,3", "0.1", "0, 1"),
        ("lambda=0.1,0,05", "0.05", "0, 5"),
        ("learning_rate=2,5e-5", "2.5e-5", "2, 5e-5"),
        ("k=1,000", "1000", "1, 0"),
        ("k=2,500", "2500", "2, 500"),
        ("k=500, 12,500", "12500", "12, 500"),
        ("seeds=1,000", "1000", "1, 0"),
    ],
)
def test_ambiguous_comma_in_option_is_rejected(keyword, option, single, pair):
    with pytest.raises(InputError, match=f'one number write {single} .*"{pair}"'):
        load_study("demo", **{keyword: [option]})


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("k=200,1000", [200, 1000]),
        ("k=200,500", [200, 500]),
        ("epochs=5,100", [5, 100]),
        ("lambda=0, 5", [0, 5]),
        ("lambda=0,0.5,1", [0, 0.5, 1]),
        ("lambda=1,3,10", [1, 3, 10]),
        ("learning_rate=1e-5,2e-5", [1e-5, 2e-5]),
    ],
)
def test_unambiguous_list_is_parsed(option, expected):
    assert parse_option("--set", option)[1] == expected


BERT_GRID = "  - {task: rte, method: none, encoder: bert, hidden: 9}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "    lambda: [0,5]\n", "line 4: '0,5' may be one number or two"),
        (GRID + "    max_tokens: 64\n", "line 4: 'max_tokens' affects no cell.*transformer"),
        (GRID + BERT_GRID, "line 4: 'hidden' affects no cell.*bilstm"),
        (GRID + "defaults:\n  placement: 1\n", "line 5: 'placement' affects no cell.*scanpath"),
        (GRID + "quick:\n  set: {eda_count: 1}\n", "line 5: 'eda_count' affects no cell"),
        (GRID + "tune:\n  ranges: {eda_count: {low: 1, high: 2}}\n", "line 5: 'eda_count' affects"),
    ],
)
def test_unused_or_ambiguous_axis_in_file_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_text(tmp_path, text)


def test_axis_used_by_another_grid_or_by_quick_is_accepted(tmp_path):
    text = GRID + "    hidden: 9\n" + BERT_GRID
    text += "defaults: {eda_count: 2}\nquick: {set: {method: eda}}\n"
    assert load_text(tmp_path, text).study.grids[0]["hidden"] == [9]


def test_bins_apply_to_attention_only_with_binned_target():
    grid = {"task": "sst2", "method": "attention", "bins": "paper"}
    load_study({"grids": [grid | {"target": "bins"}]})
    with pytest.raises(InputError, match="no method of this grid has 'bins'"):
        load_study({"grids": [grid]})


@pytest.mark.parametrize(
    "options",
    [["eda_count=2"], ["max_tokens=64"], ["lambda=1", "method=lexicon"], ["k=8", "k=16"]],
)
def test_unused_option_is_rejected(options):
    with pytest.raises(InputError, match=f"--set {options[0]}.* affects no cell"):
        load_study("demo", replace=options)


@pytest.mark.parametrize("name", BUNDLED_STUDIES)
@pytest.mark.parametrize("option", ["method=lexicon", "method=none", "encoder=bert"])
def test_narrowed_study_round_trips(tmp_path, name, option):
    source = load_study(name, quick=True, replace=[option])
    reloaded = load_text(tmp_path, source.to_yaml())
    assert expand_grids(reloaded.study.merged_grids) == expand_grids(source.study.merged_grids)


def test_committed_study_files_load():
    root = Path(__file__).parents[2]
    patterns = ("docs/findings/**/*.yaml", "benchmarks/*.yaml", "tests/golden/format_1/*.yaml")
    for pattern in patterns:
        assert [load_study(path) for path in root.glob(pattern)]


@pytest.mark.parametrize(
    ("option", "unaffected", "affected"),
    [
        ("model_seed=1", {"k": "full"}, {"k": 32}),
        ("vector_learning_rate=0.5", {"encoder": "bert"}, {}),
    ],
)
def test_task_dependent_option_needs_an_affected_cell(simulated, option, unaffected, affected):
    axes = {"task": "toy", "encoder": "bilstm", "method": "none", "k": 32}
    check_options_affect_cells([option], [build_cell(axes | affected)], simulated)
    with pytest.raises(InputError, match=f"--set {option} affects no cell"):
        check_options_affect_cells([option], [build_cell(axes | unaffected)], simulated)


def test_max_tokens_is_rejected_for_tagging(simulated):
    cell = build_cell({"task": "toy", "encoder": "bert", "method": "none", "k": 32})
    with pytest.raises(InputError, match="sentence-level tasks"):
        check_options_affect_cells(["max_tokens=64"], [cell], simulated)
