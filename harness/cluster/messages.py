"""The messages between a `RayProcess` and Ray's driver."""

from enum import Enum, auto
from typing import Any, NamedTuple


class LocalCluster(NamedTuple):
    """The first message to the driver, unless that is the address of a running cluster."""

    cores: int
    gpus: int


class Event(Enum):
    """The driver sends (event, arguments), and awaits a reply to each event about a trial."""

    LOG = auto()
    ERROR = auto()
    CAPACITY = auto()
    TRIAL_REQUESTED = auto()
    TRIAL_STARTED = auto()
    TRIAL_RESULT = auto()
    WORKER_FAILED = auto()


class TrialMessage(NamedTuple):
    """The reply to `Event.TRIAL_REQUESTED`."""

    resources: dict[str, float]
    input_keys: list[str]
    new_inputs: dict[str, Any]
    """The objects of the `input_keys` that no earlier message had."""
    job: bytes
    """Pickled, so that the driver imports neither the job's modules nor plug-ins."""
