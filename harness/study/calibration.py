"""Calibration of run time estimates against this machine's finished runs."""

import json
import logging
import platform
from collections.abc import Mapping
from typing import Any

from harness.atomic import write_atomically
from harness.data.cache import get_cache_directory
from harness.study.cost import estimate_gpu_seconds, estimate_seconds
from harness.training.spec import RunSpec

logger = logging.getLogger(__name__)

EMA_DECAY = 0.98
"""The decay of earlier runs' weight per new run, so that estimates follow a changed machine."""


class Calibration:
    """Sums of estimated and actual seconds by group of similar runs, on one core or a GPU."""

    def __init__(self, on_gpu: bool = False) -> None:
        self._estimate = estimate_gpu_seconds if on_gpu else estimate_seconds
        name = f"{platform.node() or 'local'}{'-gpu' if on_gpu else ''}.json"
        self._path = get_cache_directory() / "calibration" / name
        self._sums: dict[str, list[float]] = {}
        try:
            self._sums = dict(json.loads(self._path.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            logger.debug("No calibration was read from %s: %s", self._path, error)

    def estimate_seconds(self, spec: RunSpec, objects: Mapping[str, Any]) -> float:
        """Return the duration of `spec`, scaled by the most specific group that has runs."""
        estimated, actual = next(
            (self._sums[key] for key in _list_group_keys(spec) if key in self._sums), (1, 1)
        )
        return self._estimate(spec, objects) * actual / estimated

    def is_calibrated(self, spec: RunSpec) -> bool:
        """Return whether a run with the encoder and precision of `spec` has been recorded."""
        return _list_group_keys(spec)[-1] in self._sums

    def record_run(self, spec: RunSpec, objects: Mapping[str, Any], seconds: float) -> None:
        """Record that `spec`, whose inputs are in `objects`, took `seconds`."""
        estimate = self._estimate(spec, objects)
        for key in _list_group_keys(spec):
            estimated, actual = self._sums.get(key, (0, 0))
            self._sums[key] = [EMA_DECAY * estimated + estimate, EMA_DECAY * actual + seconds]

    def save(self) -> None:
        """Write the sums to the cache, if it is writable."""
        try:
            write_atomically(self._path, json.dumps(self._sums).encode())
        except OSError as error:
            logger.debug("Cannot write %s: %s", self._path, error)


def _list_group_keys(spec: RunSpec) -> list[str]:
    model = f"{spec.encoder.fingerprint[:16]} {spec.training.precision}"
    method = f"{model} {spec.method.name}"
    return [f"{method} {spec.task} {spec.k}", method, model]
