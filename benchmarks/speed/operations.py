"""Tensor operations dispatched in a training step: 12 layers, SST-2 and K = 200, on a CPU.

Views launch no kernel, so they are counted apart. The count does not depend on the encoder's width,
so the layers are narrow. It is a mean over epochs after the first, with their validations on one
example.
"""

import argparse
import tempfile
from collections import Counter
from itertools import islice
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModel, AutoTokenizer

from benchmarks.speed.fine_tunes import K
from benchmarks.speed.our_runs import build_run, open_data
from harness.training.run import Run

EPOCH_COUNT = 3
NARROW = {"hidden_size": 24, "num_attention_heads": 2, "intermediate_size": 24}
ARMS = {
    "baseline": {},
    "lexicon": {"method": "lexicon", "corpus": "provo"},
    "scanpath, linear paths": {"method": "scanpath", "signal": "linear"},
    "auxiliary": {"method": "auxiliary", "corpus": "provo"},
    "scanpath, untrained generator": {"method": "scanpath", "signal": "untrained"},
}


class OperationCounter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[Any] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts[func] += 1
        return func(*args, **(kwargs or {}))


def count_step_operations(run: Run, epoch_count: int) -> tuple[float, float]:
    """Return the operations and the views per step of `run`, in `epoch_count` later epochs."""
    validations = run.iterate_validations()
    first_step = next(validations).step
    with OperationCounter() as counter:
        *_, last = islice(validations, epoch_count)
    view_count = sum(count for operation, count in counter.counts.items() if operation.is_view)
    step_count = last.step - first_step
    return (counter.counts.total() - view_count) / step_count, view_count / step_count


def benchmark_operations(options: argparse.Namespace) -> None:
    source = open_data(options.data).get_encoder(options.encoder).directory
    with tempfile.TemporaryDirectory() as encoder:
        AutoTokenizer.from_pretrained(source).save_pretrained(encoder)
        AutoModel.from_config(AutoConfig.from_pretrained(source, **NARROW)).save_pretrained(encoder)
        axes = {"task": "sst2", "encoder": encoder, "k": K, "precision": options.precision}
        for name, arm in ARMS.items():
            run = build_run(options.data, dev_size=1, **axes, **arm)
            count, view_count = count_step_operations(run, EPOCH_COUNT)
            print(
                f"Operations in a step, {name}, {options.precision}: "
                f"{count:.0f}, and {view_count:.0f} views",
                flush=True,
            )
