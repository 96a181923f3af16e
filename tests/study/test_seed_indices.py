import pytest

from harness.study.loader import load_study
from harness.study.plan import make_plan
from tests.support.builders import write_study

GRID = {"method": "lexicon", "corpus": "noise", "signal": "permuted"}


def get_draws(source):
    runs = make_plan(source).runs
    return {run.spec.seed: run.spec.draw for run in runs if run.spec.draw is not None}


@pytest.mark.parametrize(
    ("seeds", "options", "expected"),
    [
        (10, ["seed=5,6,7"], {5: 2, 6: 3, 7: 3}),
        (10, ["seed=9,2"], {9: 4, 2: 1}),
        (10, ["seed=11,12"], {11: 5, 12: 6}),
        ([5, 6, 7], [], {5: 2, 6: 3, 7: 3}),
        ([5, 6, 7, 42], [], {5: 2, 6: 3, 7: 3, 42: 4}),
        ([111, 222, 333, 444], ["seed=444,222"], {444: 1, 222: 0}),
        ([111, 222], ["seed=111,222,333"], {111: 0, 222: 0, 333: 1}),
    ],
)
def test_part_of_study_has_permutations_of_whole(tmp_path, seeds, options, expected):
    source = load_study(write_study(tmp_path, GRID, seeds=seeds), replace=options)
    assert get_draws(source) == expected
    source.path.write_text(source.to_yaml())
    assert get_draws(load_study(source.path)) == expected
