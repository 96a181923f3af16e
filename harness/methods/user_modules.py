"""The user's own source files that a worker imports, found without importing them."""

import dis
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType


def read_user_sources(module_names: Iterable[str]) -> dict[str, bytes]:
    """Return, by module name, the files of `module_names` and of all that they import.

    Installed packages and the standard library are omitted, and their imports are not followed.
    """
    sources: dict[str, bytes] = {}
    pending = list(module_names)
    while pending:
        for name, path in _find_user_files(pending.pop()):
            if name not in sources:
                sources[name] = path.read_bytes()
                package = name if path.stem == "__init__" else name.rpartition(".")[0]
                with suppress(SyntaxError):  # an extension module, or a file that fails to import
                    pending += list_imported_names(compile(sources[name], path, "exec"), package)
    return dict(sorted(sources.items()))


def list_imported_names(code: CodeType, package: str = "") -> Iterator[str]:
    """Yield the dotted names in the import statements of `code`, which is in `package`."""
    instructions = [item for item in list_instructions(code) if item.opname != "EXTENDED_ARG"]
    for index, instruction in enumerate(instructions):
        if instruction.opname == "IMPORT_NAME":
            level, members = (item.argval for item in instructions[index - 2 : index])
            with suppress(ImportError):  # a relative import outside a package
                name = resolve_name("." * level + instruction.argval, package)
                yield from (name, *(f"{name}.{member}" for member in members or ()))


def list_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of `code`, and of the functions and classes that it defines."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from list_instructions(constant)


def _find_user_files(module_name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of `module_name` and of each of its parent packages."""
    root, *parts = module_name.split(".")
    if root in ("harness", "__main__", *sys.stdlib_module_names):
        return
    try:
        spec = find_spec(root)
    except ValueError:  # a module that was created at run time
        return
    if spec is None:
        return
    candidates = [(root, Path(spec.origin or ""))]
    for directory in spec.submodule_search_locations or ():
        for depth in range(1, len(parts) + 1):
            name, stem = ".".join([root, *parts[:depth]]), Path(directory, *parts[:depth])
            candidates += [(name, stem / "__init__.py"), (name, stem.with_suffix(".py"))]
    for name, path in candidates:
        if {"site-packages", "dist-packages"}.isdisjoint(path.parts) and path.is_file():
            yield name, path
