import shutil

import pytest

from harness.errors import InputError
from harness.study.loader import load_study
from harness.study.plan import make_plan
from tests.support.builders import build_plan

GRID = {
    "method": ["auxiliary", "lexicon"],
    "corpus": ["noise", "planted"],
    "signal": ["gaze", "permuted"],
    "lambda": [0.1, 1, 3],
}


def list_run_ids(plan):
    return [run.spec.id for run in plan.runs]


def test_baseline_has_one_rerun_per_lambda(tmp_path):
    plan = build_plan(tmp_path, GRID, seeds=3)
    assert len(set(list_run_ids(plan))) == len(plan.runs) == 3 * (3 + 2 * 2 * (3 + 1))
    assert [run.spec.rerun for run in plan.runs if run.spec.method.name == "none"] == [0, 1, 2] * 3
    assert sorted(contrast.choices for contrast in plan.contrasts) == [1] * 4 + [3] * 4


def test_runs_are_ordered_by_seed_with_two_seeds_per_draw(tmp_path):
    runs = build_plan(tmp_path, GRID, seeds=[9, 4, 7]).runs
    assert [run.spec.seed for run in runs] == [9] * 19 + [4] * 19 + [7] * 19
    draws = {(run.spec.seed, run.spec.draw) for run in runs if run.spec.draw is not None}
    assert draws == {(9, 0), (4, 0), (7, 1)}


def test_overlapping_grids_and_explicit_defaults_add_no_run(tmp_path):
    duplicate = {
        "method": "auxiliary",
        "corpus": "noise",
        "lambda": 1.0,
        "bins": "quantile",
        "layers": 1,
    }
    assert list_run_ids(build_plan(tmp_path, GRID, duplicate)) == list_run_ids(
        build_plan(tmp_path, GRID)
    )


def test_extending_study_preserves_run_ids(tmp_path):
    small = build_plan(
        tmp_path, {"method": "lexicon", "corpus": "noise", "signal": "permuted"}, seeds=3
    )
    assert set(list_run_ids(small)) < set(
        list_run_ids(build_plan(tmp_path, GRID, seeds=4, name="renamed"))
    )


def test_control_inherits_lambdas_of_arm(tmp_path):
    arm = {"method": "auxiliary", "corpus": "noise", "lambda": [0.1, 1]}
    plan = build_plan(tmp_path, arm, arm | {"signal": "permuted", "lambda": 1})
    assert [planned.choices for planned in plan.cells] == [
        [(None, 0), (None, 1)],
        *[[(0.1, 0), (1, 1)]] * 2,
    ]


def test_changed_corpus_changes_only_dependent_run_ids(tmp_path, simulated):
    data = shutil.copytree(simulated.path, tmp_path / "data")
    before = build_plan(tmp_path, GRID, simulation=None, data=data)
    shutil.copy(data / "planted/fixations.csv", data / "noise/fixations.csv")
    after = build_plan(tmp_path, GRID, simulation=None, data=data)
    for old, new in zip(before.runs, after.runs, strict=True):
        assert (old.spec.id != new.spec.id) == (old.spec.get_params().get("corpus") == "noise")


def test_only_preserves_family_size(tmp_path):
    full = build_plan(tmp_path, GRID)
    filtered = build_plan(tmp_path, GRID, only=["corpus=noise", "method=lexicon"])
    assert set(list_run_ids(filtered)) < set(list_run_ids(full))
    assert [contrast.family_size for contrast in filtered.contrasts] == [4, 4]
    assert {contrast.family_size for contrast in full.contrasts} == {4}
    one_lambda = build_plan(tmp_path, GRID, only=["lambda=1"])
    assert {(contrast.choices, contrast.family_size) for contrast in one_lambda.contrasts} == {
        (1, 8)
    }


def test_primary_contrasts_form_separate_family(tmp_path):
    primary = [{"corpus": "planted", "against": "permuted"}]
    contrasts = build_plan(tmp_path, GRID, primary=primary).contrasts
    assert {(contrast.family, contrast.family_size) for contrast in contrasts} == {
        ("primary", 2),
        ("toy, bilstm, k=32, against permuted", 2),
        ("toy, bilstm, k=32, against baseline", 4),
    }


def test_primary_effect_counts_in_primary_family(tmp_path):
    primary = [{"effect": "type minus token"}, {"corpus": "planted", "against": "permuted"}]
    plan = build_plan(tmp_path, GRID, primary=primary)
    assert [
        contrast.family_size for contrast in plan.contrasts if contrast.family == "primary"
    ] == [3, 3]
    duplicate = tmp_path / "again.yaml"
    duplicate.write_text(plan.source.to_yaml())
    assert load_study(duplicate).study.primary_effects == ["type minus token"]


def test_confounded_primary_effect_is_rejected(tmp_path):
    grids = [{"method": "lexicon", "corpus": "noise"}, {"method": "auxiliary", "corpus": "planted"}]
    with pytest.raises(InputError, match="otherwise alike"):
        build_plan(tmp_path, *grids, primary=[{"effect": "type minus token"}])


def test_model_seed_is_fixed_only_for_sampled_subsets(tmp_path):
    plan = build_plan(tmp_path, {"method": "none", "k": [32, "full"]}, seeds=2, model_seed=42)
    seeds = [(run.spec.k, run.spec.model_seed) for run in plan.runs]
    assert seeds == [(32, 42), (None, 0), (32, 42), (None, 1)]


def test_impossible_cells_are_skipped_with_reason(tmp_path):
    plan = build_plan(
        tmp_path, {"method": "auxiliary", "corpus": "noise", "gaze_layer": [1, 2], "k": [9, 999]}
    )
    assert plan.left_out == {
        "gaze_layer is past the last layer": 1,
        "toy has only 400 training examples, which `k: full` uses": 2,
    }
    assert len(plan.runs) == 2


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"task": "toi"}, {}, "Did you mean 'toy'"),
        ({"corpus": "plantd"}, {}, "no corpus 'plantd'.*Did you mean 'planted'"),
        ({"k": 999}, {}, "no cell can run"),
        ({"vectors": "big.txt"}, {}, "put big.txt"),
        ({}, {"only": ["view=union"]}, "the study has mean"),
        ({}, {"primary": [{"view": "union"}]}, "matches no contrast"),
        ({}, {"primary": [{"effect": "local minus global"}]}, "no two such arms"),
        ({}, {"primary": [{"effect": []}]}, "is empty"),
        ({}, {"primary": [{"effect": "type minus tokens"}]}, "Did you mean 'type minus token'"),
        ({}, {"primary": [{"efect": "type minus token"}]}, "Did you mean 'effect'"),
        ({}, {"primary": [{"effect": "type minus token", "task": "toy"}]}, "an entry alone"),
        ({"hidden": list(range(1, 999))}, {"seeds": 9999}, "limit is 5,000,000"),
    ],
)
def test_invalid_study_is_rejected(tmp_path, changes, options, message):
    with pytest.raises(InputError, match=message):
        build_plan(tmp_path, GRID | changes, **options)


def test_quick_study_covers_every_axis(real_data):
    plan = make_plan(load_study("all", quick=True), real_data.path)
    params = [run.spec.get_params() for run in plan.runs]
    values = {axis: {p[axis] for p in params if axis in p} for axis in set().union(*params)}
    assert values["task"] >= {"pos", "chunk", "sst2"}
    assert values["method"] >= {"none", "auxiliary", "lexicon", "scanpath", "eda"}
    assert values["corpus"] >= {"provo", "ucl", "zuco", "geco_total"}
    assert values["measure"] == {"early", "late", "total"}
    assert values["view"] == {"mean", "variance", "union"}
    assert values["signal"] >= {"gaze", "permuted", "surface"}
    assert min(len(values["lambda"]), len(values["k"])) >= 2
    assert len(values["seed"]) >= 5


def build_glue_plan(tmp_path, toy_data, *grids, **options):
    shared = {"task": ["sst2", "rte"], "encoder": "tiny-bert", "method": "scanpath"}
    grids = [shared | grid for grid in grids]
    return build_plan(tmp_path, *grids, simulation=None, data=toy_data.path, **options)


def test_corpus_independent_control_is_shared(tmp_path, toy_data):
    grid = {
        "task": "sst2",
        "corpus": ["noise", "planted"],
        "generator": ["tuned", "frozen"],
        "signal": ["gaze", "linear"],
    }
    plan = build_glue_plan(
        tmp_path, toy_data, grid, {"task": "sst2", "corpus": "noise", "placement": 2}
    )
    assert len(set(list_run_ids(plan))) == len(plan.runs) == 1 + 4 + 1
    assert [contrast.against for contrast in plan.contrasts].count("linear") == 4


def test_scanpath_and_eda_have_equal_choices_and_task_averages(tmp_path, toy_data):
    grid = {"method": ["scanpath", "eda"], "lambda": [0.1, 0.3, 1], "eda_count": [1, 2]}
    plan = build_glue_plan(tmp_path, toy_data, grid)
    eda = [runs for cell, runs, _ in plan.cells if cell.method.name == "eda"]
    assert eda == [[(1, 0), (2, 1), (1, 2)]] * 2
    averages = [
        (contrast.against, contrast.choices)
        for contrast in plan.contrasts
        if len(contrast.arms) == 2
    ]
    assert sorted(averages) == [("baseline", 2), ("baseline", 3), ("eda", 3)]
    assert all(
        len(contrast.arms) == 1
        for contrast in build_glue_plan(tmp_path, toy_data, grid, only=["task=rte"]).contrasts
    )


def test_seeds_cycle_through_three_generators(tmp_path, toy_data):
    plan = build_glue_plan(tmp_path, toy_data, {"task": "sst2"}, seeds=[111, 222, 333, 444])
    specs = [run.spec for run in plan.runs if run.spec.method.name == "scanpath"]
    generators = [dict(spec.inputs)["generator"] for spec in specs]
    assert (len(set(generators)), generators[3]) == (3, generators[0])
    assert {spec.method.corpus for spec in specs} == {"lengths+noise+planted"}


def test_inapplicable_methods_and_controls_are_skipped(tmp_path, toy_data):
    grids = (
        {"task": "toy", "method": ["eda", "lexicon"], "signal": "linear"},
        {"placement": ["last", 3]},
    )
    assert set(build_glue_plan(tmp_path, toy_data, *grids).left_out) == {
        "eda moves words away from their tags",
        "lexicon has no linear control",
        "placement is past the last layer",
    }


def test_early_placement_is_skipped_with_attention_pooling(tmp_path, toy_data):
    grid = {"placement": ["last", "embeddings"], "pooling": "attention"}
    assert set(build_glue_plan(tmp_path, toy_data, grid).left_out) == {
        "placement before the last layer needs `pooling: default`"
    }


def test_deng2024_matches_paper_protocol(real_data):
    plan = make_plan(load_study("deng2024", only=["k=200", "task=stsb"]), real_data.path)
    params = [run.spec.get_params() for run in plan.runs]
    rates = {p["encoder"].split("/")[1]: p["learning_rate"] for p in params}
    assert rates == {"bert-base-cased": 4e-5, "roberta-base": 2e-5}
    assert {(p["epochs"], p["batch_size"], p["model_seed"], p["max_tokens"]) for p in params} == {
        (10, 32, 42, 128)
    }
    assert len({p.get("lambda") for p in params} - {None}) == 7
    assert {p.get("corpus") for p in params} == {None, "provo+ucl+zuco"}


def test_all_is_full_cross_product_without_duplicates(real_data):
    plan = make_plan(load_study("all", replace=["seeds=2"]), real_data.path)
    assert len(set(list_run_ids(plan))) == len(plan.runs) > 10_000
    arms = {(cell.task, cell.method.name, cell.axes.get("signal")) for cell, *_ in plan.cells}
    for task in ("pos", "chunk", "cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"):
        for method in ("auxiliary", "lexicon", "scanpath"):
            assert {(task, method, "gaze"), (task, method, "permuted")} <= arms
    # A run is defined by its model, its training settings and the checksums of its inputs.
    signatures = {(r.spec.inputs, str(r.spec.get_params() | {"corpus": None})) for r in plan.runs}
    assert len(signatures) == len(plan.runs)


def test_per_task_learning_rates_do_not_split_average(tmp_path, toy_data):
    grids = {"task": ["sst2", "rte"], "learning_rate": 0.1}, {"task": "stsb", "learning_rate": 0.2}
    assert [
        len(contrast.arms) for contrast in build_glue_plan(tmp_path, toy_data, *grids).contrasts
    ] == [1, 1, 1, 3]
    twice = build_glue_plan(tmp_path, toy_data, {"learning_rate": [0.1, 0.2]}).contrasts
    assert [len(contrast.arms) for contrast in twice] == [1, 1, 1, 1, 2, 2]


def test_surface_control_adds_permuted_control(tmp_path):
    plan = build_plan(
        tmp_path, {"method": "lexicon", "corpus": "noise", "signal": ["gaze", "surface"]}
    )
    assert [contrast.against for contrast in plan.contrasts] == ["baseline", "surface", "permuted"]


def test_versus_pairs_matching_arms(tmp_path):
    versus = [{"arm": {"method": "lexicon"}, "reference": {"method": "auxiliary"}}]
    plan = build_plan(tmp_path, GRID, versus=versus)
    contrasts = [contrast for contrast in plan.contrasts if contrast.against == "auxiliary"]
    corpora = [
        [plan.cells[side[0]].cell.axes["corpus"] for side in (contrast.arms, contrast.references)]
        for contrast in contrasts
    ]
    assert corpora == [["noise"] * 2, ["planted"] * 2]
    assert {
        (contrast.choices, contrast.family_size, len(plan.cells[contrast.arms[0]].choices))
        for contrast in contrasts
    } == {(3, 2, 3)}
    with pytest.raises(InputError, match="matches no two arms"):
        build_plan(tmp_path, GRID | {"method": "auxiliary"}, versus=versus)


def test_filtered_control_is_flagged_and_ambiguous_reference_is_rejected(tmp_path):
    grid = {"method": "lexicon", "corpus": "noise", "signal": ["gaze", "permuted", "surface"]}
    assert not any(contrast.controls_left_out for contrast in build_plan(tmp_path, grid).contrasts)
    assert all(
        contrast.controls_left_out
        for contrast in build_plan(tmp_path, grid, only=["signal=gaze,permuted"]).contrasts
    )
    versus = [{"arm": {"method": "lexicon"}, "reference": {"method": "auxiliary"}}]
    with pytest.raises(InputError, match="picks 2 arms"):
        build_plan(tmp_path, GRID | {"ratio": [1, 2]}, versus=versus)


def test_plan_rejects_option_without_effect():
    with pytest.raises(InputError, match="model_seed=1 affects no cell"):
        make_plan(load_study("demo", replace=["k=full", "model_seed=1"]))
