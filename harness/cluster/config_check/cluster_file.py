"""Type-safe access to a cluster file that has not been validated yet."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.study.yaml_loader import Document

Key = tuple[str | int, ...]
Problem = tuple[Key, str]
"""The path of an invalid value, and a message with the remedy."""


@dataclass(frozen=True)
class Command:
    key: Key
    text: str

    @property
    def words(self) -> list[str] | None:
        """The shell tokens, or None if a quote is not closed."""
        lexer = shlex.shlex(self.text, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            return list(lexer)
        except ValueError:
            return None

    def get_option(self, name: str) -> str | None:
        """Return the last value given as `name=VALUE` or `name VALUE`, or None."""
        words, value = self.words or [], None
        for word, next_word in zip(words, [*words[1:], ""], strict=False):
            if word == name or word.startswith(f"{name}="):
                value = next_word if word == name else word.removeprefix(f"{name}=")
        return value


class ClusterFile:
    def __init__(self, path: Path) -> None:
        """Read `path` as Ray does. Raises InputError if it is not a YAML mapping."""
        self.content: dict[str, Any] = Document(path, is_typed=True).content
        self.head: Key = ("available_node_types", self.get(str, "head_node_type") or "")
        keys = [("available_node_types", name) for name in self.get(dict, self.head[0]) or {}]
        self.node_types: list[Key] = [key for key in keys if self.get(dict, *key) is not None]
        self.has_head = self.head in self.node_types
        self.workers = [key for key in self.node_types if self.has_head and key != self.head]

    def get[T](self, value_type: type[T], *key: str | int) -> T | None:
        """Return the value at `key`, or None if it is missing or not a `value_type`."""
        value: Any = self.content
        for part in key:
            value = value.get(part) if isinstance(value, dict) else None
        return value if type(value) is value_type else None

    def list_commands(self, *key: str | int) -> list[Command]:
        """Return the shell commands in the list at `key`."""
        lines = enumerate(self.get(list, *key) or [])
        return [Command((*key, index), line) for index, line in lines if isinstance(line, str)]

    def iterate_commands(self) -> Iterator[Command]:
        """Yield every shell command, including those of the node types."""
        for parent in [(), *self.node_types]:
            for name in self.get(dict, *parent) or {}:
                if name.endswith("_commands"):
                    yield from self.list_commands(*parent, name)


def iterate_leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield each scalar in `value` with its path, prefixed by `key`."""
    if isinstance(value, dict | list):
        for part, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_leaves(child, (*key, part))
    else:
        yield key, value
