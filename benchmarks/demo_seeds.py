"""Runs the demo on ten simulations, and counts those in which its verdicts are correct.

python -m benchmarks.demo_seeds
"""

import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.builders import HARNESS, read_demo_verdicts

SIMULATIONS = range(1, 11)
"""The demo was designed on simulation 0, so that one is not counted."""


def check_simulation(simulation: int) -> bool:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        command = [HARNESS, "sweep", "demo", "--set", f"simulation={simulation}", "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        planted, null = read_demo_verdicts(Path(out))
    print(
        f"simulation {simulation}: {planted.sum()} of {len(planted)} planted contrasts help, "
        f"{null.sum()} of {len(null)} null contrasts do, {seconds:.0f} s",
        flush=True,
    )
    return bool(planted.all() and not null.any())


if __name__ == "__main__":
    print(f"correct in {sum(map(check_simulation, SIMULATIONS))} of {len(SIMULATIONS)} simulations")
