"""What a sweep costs beyond its training, over many trivial runs.

    python -m benchmarks.sweep_overhead --runs 20000

The whole command is timed: planning, Ray, storing, MLflow and the report. The same runs in a plain
loop give the time that is training.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
import torch

from benchmarks.watching import monitor_process
from harness.cluster.local import init_local_ray
from harness.cluster.local_resources import count_available_cores
from harness.training.run import Run
from tests.support.builders import HARNESS, build_plan, read_scores
from tests.support.local_cluster import create_scratch_directory

SEED_COUNT, SAMPLE_SIZE = 200, 300
TRIVIAL = {"hidden": 1, "char_width": 1, "epochs": 1, "min_epoch_steps": 1, "k": 1, "dev_size": 1}


def time_stock_tune(trial_count: int, reuse_actors: bool) -> float:
    """Return the seconds per trial that only imports torch, excluding Ray's start-up."""
    with create_scratch_directory() as scratch:
        init_local_ray(scratch, count_available_cores())
        import ray
        from ray import tune

        def trial(config: dict) -> dict:
            import torch

            return {"version": str(torch.__version__)}

        started = time.perf_counter()
        tune.Tuner(
            trial,
            tune_config=tune.TuneConfig(num_samples=trial_count, reuse_actors=reuse_actors),
            run_config=tune.RunConfig(storage_path=str(scratch), verbose=0),
        ).fit()
        seconds = time.perf_counter() - started
        ray.shutdown()
        return seconds / trial_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20_000)
    parser.add_argument("--stock", action="store_true", help="time stock Tune instead")
    options = parser.parse_args()
    if options.stock:
        for trials, reuse in ((20, False), (1000, True), (options.runs, True)):
            milliseconds = 1000 * time_stock_tune(trials, reuse)
            print(
                f"Stock Tune, {trials:,} trials, reuse_actors={reuse}: {milliseconds:.0f} ms each"
            )
        return
    rates = [0.001 * (1 + n) for n in range(options.runs // SEED_COUNT)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        plan = build_plan(
            directory, TRIVIAL | {"method": "none", "learning_rate": rates}, seeds=SEED_COUNT
        )
        torch.set_num_threads(1)
        for _ in ("warm-up", "timed"):
            started = time.perf_counter()
            for run in plan.runs[:SAMPLE_SIZE]:
                Run(run.spec, plan.inputs.objects).finish()
            training = (time.perf_counter() - started) / len(plan.runs[:SAMPLE_SIZE])

        sweep = psutil.Popen(
            [HARNESS, "sweep", "study.yaml", "--out", "out", "--yes"], cwd=directory
        )
        (seconds, peak), runs, cores = (
            monitor_process(sweep),
            len(plan.runs),
            count_available_cores(),
        )
        with closing(sqlite3.connect(directory / "out/mlflow.db")) as database:
            ((logged,),) = database.execute("SELECT count(*) FROM runs WHERE status = 'FINISHED'")
        assert (sweep.returncode, len(read_scores(directory / "out")), logged) == (
            0,
            runs,
            runs + 1,
        )

    print(
        f"{runs:,} runs on {cores} cores: {seconds:.0f} s, or {1000 * seconds / runs:.1f} ms each"
    )
    print(f"Training alone: {1000 * training:.1f} ms of one core")
    print(f"Overhead: {1000 * (seconds / runs - training / cores):.1f} ms a run")
    print(f"The driver's peak memory: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
