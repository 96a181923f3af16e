"""Bundling and dispatch, without Ray."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cluster.resources import Capacity, ComputeRequest, NodeType
from harness.errors import SweepStopped
from harness.sweep.scheduling import (
    MAX_BUNDLE_RUNS,
    MAX_WORKER_FAILURES,
    Dispatcher,
    build_bundles,
)
from tests.support.builders import build_plan

GRID = {"method": "auxiliary", "corpus": "planted", "lambda": [0.5, 1, 2]}
CPU, HALF_GPU, WHOLE_GPU = ComputeRequest(), ComputeRequest(gpu=0.5), ComputeRequest(gpu=1.0)
MACHINE = Capacity([NodeType({"CPU": 4, "GPU": 1})])


@pytest.fixture(scope="module")
def specs(tmp_path_factory):
    return [run.spec for run in build_plan(tmp_path_factory.mktemp("plan"), GRID, seeds=100).runs]


def list_run_ids(bundles):
    return [spec.id for bundle in bundles for spec in bundle]


def test_bundles_keep_seed_order_and_shrink(specs):
    bundles = build_bundles(specs, dict.fromkeys(list_run_ids([specs]), 1.0), worker_count=2)
    assert sorted(list_run_ids(bundles)) == sorted(list_run_ids([specs]))
    seeds = [{spec.seed for spec in bundle} for bundle in bundles[:50]]
    assert seeds == [{seed} for seed in range(50)]
    assert (len(bundles[0]), len(bundles[-1])) == (6, 1)


def test_short_runs_cross_seeds_and_failed_run_is_isolated(specs):
    bundles = build_bundles(
        specs,
        dict.fromkeys(list_run_ids([specs]), 0.001),
        worker_count=1,
        isolated_ids={specs[-3].id},
    )
    assert len(bundles[0]) == MAX_BUNDLE_RUNS
    assert [specs[-3]] in bundles


@given(st.randoms(use_true_random=True))
def test_each_run_finishes_once_despite_worker_failures(specs, rng):
    bundles = [specs[start : start + 3] for start in range(0, 36, 3)]
    finish_counts, failure_counts, active = Counter(), Counter(), {}
    dispatcher = Dispatcher(
        {CPU: bundles[::2], HALF_GPU: bundles[1::2]},
        MACHINE,
        lambda run_id, *_: finish_counts.update([run_id]),
    )
    for trial_id in map(str, range(10_000)):
        if taken := dispatcher.assign_next_bundle(trial_id):
            active[trial_id] = taken
            dispatcher.mark_started(trial_id)
            assert sum(bundle.request == taken.request for bundle in active.values()) <= (
                MACHINE.count_slots(taken.request) + 1
            )
        elif active:
            trial_id, event = rng.choice(sorted(active)), rng.random()
            running = active[trial_id].specs[0].id
            if event < 0.4:
                failure_counts[running] += 1
                dispatcher.handle_worker_failure(trial_id, "lost")
                del active[trial_id]
                continue
            dispatcher.mark_run_finished(
                trial_id, "error" if event < 0.6 else "", out_of_gpu_memory=event < 0.5
            )
            finish_counts[running] += event >= 0.6
            if not active[trial_id].specs:
                del active[trial_id]
    assert dispatcher.is_done
    assert finish_counts == Counter(list_run_ids(bundles))
    assert max(failure_counts.values()) <= MAX_WORKER_FAILURES


def test_dispatcher_reserves_cpus_and_defers_whole_gpu(specs):
    bundles = [[spec] for spec in specs[:10]]
    dispatcher = Dispatcher({CPU: bundles, WHOLE_GPU: bundles, HALF_GPU: bundles}, MACHINE, print)
    taken = [bundle.request for n in range(20) if (bundle := dispatcher.assign_next_bundle(str(n)))]
    assert taken == [HALF_GPU] * 3 + [CPU] * 3


def test_repeated_start_failures_stop_sweep(specs):
    dispatcher = Dispatcher(
        {CPU: [specs]}, MACHINE, lambda *_: pytest.fail("on_failure was called")
    )
    with pytest.raises(SweepStopped, match="failing to start: ImportError: torch"):
        for trial_id in map(str, range(100)):
            dispatcher.assign_next_bundle(trial_id)
            dispatcher.handle_worker_failure(trial_id, "Traceback\nImportError: torch\n")


def test_preemption_uses_no_retry(specs):
    dispatcher = Dispatcher({CPU: [specs[:3]]}, MACHINE, lambda *_: pytest.fail("a run failed"))
    for trial_id in map(str, range(2 * MAX_WORKER_FAILURES)):
        assert list(dispatcher.assign_next_bundle(trial_id).specs) == specs[:3]
        dispatcher.mark_started(trial_id)
        dispatcher.handle_worker_failure(trial_id, "drained", was_preempted=True)
    assert dispatcher.tried == {specs[0].id}


def test_added_bundles_are_dispatched_in_seed_order(specs):
    by_seed = list({spec.seed: [spec] for spec in specs}.values())[:4]
    dispatcher = Dispatcher({CPU: by_seed[1::2]}, MACHINE, print)
    dispatcher.add_bundles(CPU, by_seed[::2])
    assert [list(dispatcher.assign_next_bundle(str(n)).specs) for n in range(4)] == by_seed
