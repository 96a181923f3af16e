"""A bounded cache for the read-only data that a worker's runs share."""

from collections.abc import Callable, Hashable


class BoundedCache[Value]:
    """Evicts the least recently used values beyond `max_bytes`, as measured by `count_bytes`."""

    def __init__(self, max_bytes: int, count_bytes: Callable[[Value], float]) -> None:
        self._max_bytes, self._count_bytes = max_bytes, count_bytes
        self._values: dict[Hashable, Value] = {}

    def get_or_compute(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, from `compute` if it is absent. Callers must not modify it."""
        if key in self._values:
            value = self._values[key] = self._values.pop(key)
            return value
        value = compute()
        if self._count_bytes(value) <= self._max_bytes:
            self._values[key] = value
            while sum(map(self._count_bytes, self._values.values())) > self._max_bytes:
                del self._values[next(iter(self._values))]
        return value

    def clear(self) -> None:
        """Remove all values."""
        self._values.clear()
