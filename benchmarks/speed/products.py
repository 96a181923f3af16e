"""Single-core matrix multiplication throughput."""

import argparse

import torch

from benchmarks.speed.timing import measure_seconds, run_in_subprocess
from harness.models.linear import linear
from harness.training.runtime import configure_worker_process


def benchmark_matmul(options: argparse.Namespace) -> None:
    """Print the GFLOP/s of one core, which bounds every other row."""
    for name, speed in run_in_subprocess(_measure_gflops).items():
        print(f"Matrix products, {name}: {speed:.0f} GFLOP/s", flush=True)


@torch.no_grad()
def _measure_gflops() -> dict[str, float]:
    configure_worker_process()
    layer, rows = torch.nn.Linear(768, 3072), torch.randn(1024, 768)
    bfloat16_layer, bfloat16_rows = torch.nn.Linear(768, 3072).bfloat16(), rows.bfloat16()
    variants = {
        "float32 as torch does them": lambda: layer(rows),
        "float32 as we do": lambda: linear(rows, layer.weight, layer.bias),
        "bfloat16": lambda: bfloat16_layer(bfloat16_rows),
    }
    gflop_count = 2 * len(rows) * layer.weight.numel() / 1e9
    return {
        name: gflop_count / min(measure_seconds(variant) for _ in range(20))
        for name, variant in variants.items()
    }
