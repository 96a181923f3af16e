"""The GPUs and processor of a cluster's node: queried if it is up, or else looked up by name."""

from collections.abc import Mapping
from typing import NamedTuple

from harness.cluster.gpu_probe import Gpu, query_gpus
from harness.cluster.resources import DEFAULT_GPU_BYTES
from harness.models.config import detect_cpu_precision

GPUS_BY_ACCELERATOR_TYPE = {
    "K80": Gpu(11e9, False),
    "P4": Gpu(7e9, False),
    **dict.fromkeys(("P100", "T4", "V100"), Gpu(15e9, False)),
    **dict.fromkeys(("A10", "A10G", "L4"), Gpu(22e9, True)),
    **dict.fromkeys(("A100", "A100-40G"), Gpu(40e9, True)),
    **dict.fromkeys(("A40", "L40", "L40S"), Gpu(46e9, True)),
    **dict.fromkeys(("A100-80G", "H100"), Gpu(80e9, True)),
    "RTX-PRO-6000": Gpu(96e9, True),
    "H200": Gpu(141e9, True),
    "B200": Gpu(180e9, True),
}
"""By Ray's name for the card, with the usable memory of its smallest variant."""


class NodeHardware(NamedTuple):
    gpus: list[Gpu]
    cpu_has_bfloat16: bool


def query_hardware() -> NodeHardware:
    """Return the hardware of the node that calls it."""
    return NodeHardware(query_gpus(), detect_cpu_precision() == "bfloat16")


def look_up_hardware(resources: Mapping[str, float]) -> NodeHardware:
    """Return the hardware that a node's Ray `resources` imply.

    An unknown processor is assumed to lack bfloat16, which is slow where it is emulated.
    """
    if not resources.get("GPU"):
        return NodeHardware([], False)
    known = [
        gpu
        for name, gpu in GPUS_BY_ACCELERATOR_TYPE.items()
        if f"accelerator_type:{name}" in resources
    ]
    return NodeHardware(known or [Gpu(DEFAULT_GPU_BYTES, True)], False)
