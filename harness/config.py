"""The frozen settings that identify a run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar

from harness.hashing import compute_checksum


def setting(default: Any, *, choices: Collection[str] | None = None, **limits: float) -> Any:
    """Declare a dataclass field that is validated when a study gives it a value.

    Args:
        default: Its value where a study gives none.
        choices: The allowed names, such as a registry. It is read at validation time.
        **limits: Bounds on a number: any of `gt`, `ge`, `lt` and `le`.
    """
    return field(default=default, metadata=limits if choices is None else {"choices": choices})


def get_axis_name(field_name: str) -> str:
    """Return the name of `field_name` in study files: `lambda_` is written `lambda`."""
    return field_name.rstrip("_")


@dataclass(frozen=True)
class Settings:
    """The configuration of one component of a run. Each field is an axis of a study."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Incremented by every code change that alters results, so that stored runs are not reused."""
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {}
    """By axis, the value that `fingerprint` omits, so that runs stored without it keep their ids.

    It must give the results from before the axis existed. The entries of base classes also apply.
    """

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        """Return the defaults that depend on the other axes of `cell`, by axis name."""
        return {}

    def get_axes(self) -> dict[str, Any]:
        """Return the field values by axis name."""
        return {get_axis_name(item.name): getattr(self, item.name) for item in fields(self)}

    @cached_property
    def fingerprint(self) -> str:
        """The checksum of the name, version and field values, which enters the run id."""
        omitted: dict[str, Any] = {}
        for base in reversed(type(self).__mro__):
            omitted.update(vars(base).get("fingerprint_defaults", {}))
        axes = {
            axis: value
            for axis, value in self.get_axes().items()
            if axis not in omitted or value != omitted[axis]
        }
        return compute_checksum(self.name, self.version, axes)
