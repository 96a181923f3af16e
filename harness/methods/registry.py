"""The method registry: built-in methods, plug-ins with entry points, and registered classes."""

import sys
from dataclasses import MISSING, fields
from functools import cache
from importlib.metadata import entry_points
from typing import NoReturn

from harness.config import get_axis_name
from harness.errors import InputError
from harness.methods.attention import Attention
from harness.methods.auxiliary import Auxiliary
from harness.methods.code_checksum import compute_code_checksum
from harness.methods.eda import Eda
from harness.methods.lexicon import Lexicon
from harness.methods.predicted import Predicted
from harness.methods.scanpath.method import Scanpath
from harness.models.config import ENCODERS
from harness.training.config import TrainingSettings
from harness.training.method import Method

ENTRY_POINT_GROUP = "gaze_harness.methods"
METHODS: dict[str, type[Method]] = {
    "none": Method,
    "auxiliary": Auxiliary,
    "lexicon": Lexicon,
    "predicted": Predicted,
    "scanpath": Scanpath,
    "eda": Eda,
    "attention": Attention,
}
_registered: dict[str, type[Method]] = {}
"""The classes that were passed to `register_method`, by name."""


class _MethodTable(dict[str, type[Method]]):
    def __missing__(self, name: str) -> NoReturn:
        raise InputError(
            f"The method '{name}' is neither installed nor registered in this process. Install its "
            "package, or in Python pass its class to harness.register_method."
        )


@cache
def get_methods() -> dict[str, type[Method]]:
    """Return all methods by name. Raises InputError if a plug-in is invalid or fails to import."""
    methods = _MethodTable(METHODS)
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        subject = f"The method '{entry.name}' ({entry.value})"
        try:
            method = entry.load()
        except Exception as error:  # it is another package's code
            raise InputError(
                f"{subject} cannot be imported: {error!r}. Fix or uninstall it."
            ) from error
        _validate_class(method, subject)
        if method.name != entry.name or entry.name != entry.name.lower() or entry.name in methods:
            raise InputError(
                f"{subject} needs a unique lowercase `name` equal to its entry point's, "
                f"got {method.name!r}."
            )
        _validate_axes(method, subject)
        methods[entry.name] = method
    return methods


def register_method(method: type[Method]) -> None:
    """Add `method` to `get_methods`, in place of an earlier registration of its name.

    Raises:
        InputError: `method` is invalid, or cannot be sent to a worker.
    """
    subject = f"The method {getattr(method, '__name__', method)!r}"
    _validate_class(method, subject)
    name = method.name
    is_valid = isinstance(name, str) and name and name == name.lower().strip()
    if not is_valid or (name in get_methods() and name not in _registered):
        raise InputError(f"{subject} needs a unique lowercase `name`, got {name!r}.")
    _validate_axes(method, subject)
    get_methods()[name] = _derive_version(method, subject)
    _registered[name] = method


def refresh_registered_methods() -> None:
    """Register each method again, as any cell that it depends on may have been executed since."""
    for name, method in list(_registered.items()):
        latest = getattr(sys.modules.get(method.__module__), method.__qualname__, None)
        is_redefinition = isinstance(latest, type) and getattr(latest, "name", None) == name
        register_method(latest if is_redefinition else method)  # type: ignore[arg-type]


def _derive_version(method: type[Method], subject: str) -> type[Method]:
    """Return a subclass whose `version` is a checksum of the code, so that edits change run ids.

    It is a new class, so that no cache holds its instances with an earlier fingerprint.
    """
    try:
        checksum = compute_code_checksum(method)
    except TypeError as error:
        raise InputError(
            f"{subject} cannot be sent to a worker: {error}. Create that object inside the "
            "function that needs it."
        ) from error
    version = int(checksum[:13], 16)  # 52 bits, which every JSON reader keeps exactly
    return type(method.__name__, (method,), {"version": version, "__module__": method.__module__})


def _validate_class(method: object, subject: str) -> None:
    # An undecorated subclass has no fields, so its settings would be missing from run ids.
    if not (
        isinstance(method, type)
        and issubclass(method, Method)
        and "__dataclass_fields__" in vars(method)
    ):
        raise InputError(
            f"{subject} must be a @dataclass(frozen=True) that extends harness.Method."
        )


def _validate_axes(method: type[Method], subject: str) -> None:
    reserved = {"task", "method", "k", "seed", "model_seed", "rerun", "draw"}
    reserved.update(TrainingSettings().get_axes(), *(encoder().get_axes() for encoder in ENCODERS))
    for field in fields(method):
        if field.name in reserved or field.default is MISSING:
            raise InputError(
                f"{subject}: give '{field.name}' a default, and a name that no other axis has."
            )
    if method.tuned and method.tuned not in (get_axis_name(field.name) for field in fields(method)):
        raise InputError(f"{subject}: `tuned` must name one of its fields, got {method.tuned!r}.")
