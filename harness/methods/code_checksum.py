"""Checksums of code that belongs to no package, such as a class in a notebook's cell."""

import copyreg
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from hashlib import sha256
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from harness.hashing import compute_checksum
from harness.methods.user_modules import list_imported_names, list_instructions, read_user_sources

PICKLE_PROTOCOL = 4
CODE_ATTRIBUTES = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable"),
)
"""File names and line numbers are omitted, as they change each time that a cell is executed."""


def _is_importable(definition: Any) -> bool:
    """Return whether another process gets the class or function `definition` by importing it."""
    if definition.__module__ == "builtins" and isinstance(definition, type):
        return True
    module = None if definition.__module__ == "__main__" else sys.modules.get(definition.__module__)
    with suppress(AttributeError):
        return reduce(getattr, definition.__qualname__.split("."), module) is definition
    return False


def compute_code_checksum(definition: type) -> str:
    """Return a checksum of the class `definition`, and of all that its code refers to.

    It covers base classes, bytecode, defaults, closures and the current values of global variables.
    An importable module, class or function counts by its name, its file and the files that it
    imports, except those of installed packages. Unlike a pickle, the checksum is the same in each
    process of one Python version.

    Raises:
        TypeError: The code refers to an object that cannot be pickled. The message names it.
    """
    return _Hasher().compute_checksum(definition)


class _Hasher:
    def __init__(self) -> None:
        self._visited: dict[int, tuple[int, Any]] = {}
        """The index of each object by id. The object is kept, so that its id is not reused."""

    def compute_checksum(self, value: Any) -> str:
        kind = type(value)
        if value is None or kind in (bool, int, float, complex, str):
            return repr(value)
        if kind is bytes:
            return sha256(value).hexdigest()
        # Whether equal immutable objects are also identical is an accident of compilation.
        if kind not in (tuple, frozenset, CodeType):
            if id(value) in self._visited:
                return f"visited {self._visited[id(value)][0]}"
            self._visited[id(value)] = len(self._visited), value
        checksums = [self.compute_checksum(part) for part in self._list_parts(value)]
        is_unordered = kind in (set, frozenset)
        return compute_checksum(kind.__name__, sorted(checksums) if is_unordered else checksums)

    def _list_parts(self, value: Any) -> list[Any]:
        if type(value) in (tuple, list, set, frozenset):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, ModuleType):
            return [value.__name__, read_user_sources([value.__name__])]
        if isinstance(value, CodeType):
            return [getattr(value, name) for name in CODE_ATTRIBUTES]
        if isinstance(value, type | FunctionType) and _is_importable(value):
            return [sys.modules[value.__module__], value.__qualname__]
        if isinstance(value, type):
            return [value.__name__, value.__bases__, dict(_list_class_attributes(value))]
        if isinstance(value, FunctionType):
            return self._list_function_parts(value)
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset, value.fdel]
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            # A tensor's pickle contains a memory address.
            return [str(value.dtype), value.requires_grad, value.detach().cpu().double().numpy()]
        return _list_pickled_parts(value)

    def _list_function_parts(self, function: FunctionType) -> list[Any]:
        parts = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # the variable is not assigned yet
                parts.append(cell.cell_contents)
        code, namespace = function.__code__, function.__globals__
        module_names = list(list_imported_names(code))
        for name in sorted(namespace.keys() & _find_operands(code, "LOAD_GLOBAL", "LOAD_NAME")):
            try:
                parts.append((name, self.compute_checksum(namespace[name])))
            except Exception as error:  # an object's own pickling code can raise anything
                raise TypeError(f"{function.__qualname__} uses '{name}': {error}") from error
            if isinstance(namespace[name], ModuleType):
                attributes = _find_operands(code, "LOAD_ATTR")
                module_names += _list_submodule_names(namespace[name].__name__, attributes)
        return [*parts, read_user_sources(module_names)]


def _list_submodule_names(package: str, attributes: set[str]) -> Iterator[str]:
    """Yield the names of the submodules that a chain of `attributes` reaches from `package`."""
    for attribute in attributes:
        if (name := f"{package}.{attribute}") in sys.modules:
            yield name
            yield from _list_submodule_names(name, attributes)


def _list_class_attributes(definition: type) -> Iterator[tuple[str, Any]]:
    """Yield the attributes of `definition`, without the interpreter's metadata and caches."""
    for name, value in vars(definition).items():
        is_method = isinstance(value, FunctionType | staticmethod | classmethod)
        is_metadata = name.startswith("__") and not is_method
        if not is_metadata and not name.startswith(("_abc_", "__annotate")):
            yield name, value


def _find_operands(code: CodeType, *opnames: str) -> set[str]:
    return {item.argval for item in list_instructions(code) if item.opname in opnames}


def _list_pickled_parts(value: Any) -> list[Any]:
    """Return the constructor, arguments and state by which `pickle` would rebuild `value`."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(PICKLE_PROTOCOL)
    if not isinstance(reduced, str):
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
    module = getattr(value, "__module__", None)
    if module == "__main__" and callable(value):  # such as a function under functools.cache
        raise TypeError(f"cannot pickle '{type(value).__name__}' object")
    return [module, reduced]
