from types import SimpleNamespace

import numpy as np
import torch

from harness.training.checkpoint import CheckpointSaver, load_checkpoint
from harness.training.method import Treatment
from tests.support.runs import build_run


def test_checkpoint_saves_only_long_runs_within_time_budget(toy_data, monkeypatch):
    def count_saves(seconds_per_save):
        """Time passes only while saving."""
        run, saved = build_run(toy_data, epochs=4, patience="none"), []
        clock = SimpleNamespace(monotonic=lambda: seconds_per_save * len(saved))
        monkeypatch.setattr("harness.training.checkpoint.time", clock)
        run.finish(CheckpointSaver(run, saved.append))
        return len(saved)

    assert count_saves(0) == 0
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    assert (count_saves(2), count_saves(0)) == (1, 3)


def test_corrupt_checkpoint_never_loads_different_state(toy_data, monkeypatch):
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    run, saved = build_run(toy_data, epochs=2), []
    run.finish(CheckpointSaver(run, saved.append))
    content, detected_count = saved[0], 0
    intact = load_checkpoint(content)
    for offset in np.random.default_rng(0).integers(len(content), size=60):
        assert load_checkpoint(content[:offset]) is None
        state = load_checkpoint(
            content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        )
        detected_count += state is None
        if state:
            torch.testing.assert_close(
                state["loop"]["model"], intact["loop"]["model"], rtol=0, atol=0
            )
    assert detected_count > 40


def test_stateful_treatment_saves_no_checkpoint(toy_data, monkeypatch):
    monkeypatch.setenv("HARNESS_LONG_RUN_SECONDS", "0")
    run, saved = build_run(toy_data, epochs=2), []
    run.treatment = type("Unknown", (Treatment,), {})(run.train)
    run.finish(CheckpointSaver(run, saved.append))
    assert saved == []
