"""The YAML loader for study files and cluster files, with size limits and line numbers."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from harness.data.files import read_lines
from harness.errors import InputError, format_error_cause

MAX_VALUES, MAX_DEPTH, MAX_BYTES = 100_000, 20, 2_000_000
LIMIT_MESSAGE = (
    f"over {MAX_VALUES:,} values, {MAX_DEPTH} levels or {MAX_BYTES:,} characters, with aliases "
    "expanded. Use fewer aliases, and less nesting."
)
Location = tuple[str | int, ...]
ListCheck = Callable[[str, Sequence[str], Sequence[bool]], None]
_JSON_TAG = re.compile("tag:yaml.org,2002:(map|seq|str|int|float|bool|null)")
_SMART_QUOTED = re.compile("[\u2018-\u201f\u00ab]([^\u2018-\u201f]*)[\u2018-\u201f\u00bb]")


class _BoundedLoader(yaml.SafeLoader):
    """Enforces the limits during parsing, before the whole tree is built."""

    node_count = depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.node_count, self.depth = self.node_count + 1, self.depth + 1
        if self.node_count > 2 * MAX_VALUES or self.depth > MAX_DEPTH + 1:  # keys are nodes too
            raise yaml.MarkedYAMLError(problem=LIMIT_MESSAGE, problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class Document:
    """A YAML mapping, in `content`, with the line number of each key.

    Args:
        path: The file to read.
        is_typed: Read the file as `yaml.safe_load`, and so Ray, does. Otherwise keys are
            lowercased, an editor's quotes and spaces are normalized, and scalars stay strings,
            because YAML's typing would read the corpus `no` as false and `1e-5` as a string.
        check_list: Called for each list, with the arguments of `check_list_commas`.

    Raises:
        InputError: The file is unreadable, invalid or over a limit, or has a duplicate key.
    """

    def __init__(
        self, path: Path, *, is_typed: bool = False, check_list: ListCheck | None = None
    ) -> None:
        self.path, self._is_typed, self._check_list = path, is_typed, check_list
        self._lines: dict[Location, int] = {}
        self._character_count = 0
        root = self._parse_text(self._read_text())
        if not isinstance(root, yaml.MappingNode):
            raise self.build_error((), "expected a mapping of `key: value` lines.")
        self.content: dict[str, Any] = self._convert_node(root, ())

    def build_error(self, location: Sequence[str | int], message: str) -> InputError:
        """Return an error with `message` at the line of `location` or of its nearest parent."""
        prefixes = (tuple(location[:size]) for size in range(len(location), 0, -1))
        line = next((self._lines[prefix] for prefix in prefixes if prefix in self._lines), 1)
        return InputError(f"{self.path}, line {line}: {message}")

    def _read_text(self) -> str:
        try:
            with self.path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
            if len(raw) > MAX_BYTES or self.path.suffix.lower() in (".gz", ".zip"):
                raise InputError(f"{self.path} must be plain text of up to {MAX_BYTES:,} bytes.")
            if self._is_typed:
                return raw.decode()
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {self.path}: {format_error_cause(error)}.") from None
        return "".join(f"{_normalize_whitespace(line)}\n" for line in read_lines(self.path))

    def _parse_text(self, text: str) -> yaml.Node | None:
        try:
            return yaml.compose(text, _BoundedLoader)
        except yaml.YAMLError as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
            line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        if problem == LIMIT_MESSAGE:
            cause = LIMIT_MESSAGE
        elif problem is None:
            cause = "not valid YAML (a control character). Save the file as plain text."
        elif "'\\t'" in problem:
            cause = "not valid YAML (a tab in the indentation). Indent with spaces."
        else:
            cause = f"not valid YAML ({problem}). Indent with spaces, and close each bracket."
        raise InputError(f"{self.path}, line {line + 1}: {cause}")

    def _convert_node(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._lines) > MAX_VALUES or len(location) > MAX_DEPTH:
            raise self.build_error(location[:1], LIMIT_MESSAGE)
        if self._is_typed and not _JSON_TAG.fullmatch(node.tag):
            key, tag = ".".join(map(str, location)), node.tag.rpartition(":")[2]
            raise self.build_error(location, f"'{key}' has the unsupported type {tag}. Quote it.")
        if isinstance(node, yaml.SequenceNode):
            return self._convert_sequence(node, location)
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, location)
        text = self._get_text(node, location)
        try:
            return SafeConstructor().construct_document(node) if self._is_typed else text
        except (yaml.YAMLError, ValueError, LookupError):  # such as `!!bool maybe`
            raise self.build_error(location, f"'{text}' is not a valid {node.tag}.") from None

    def _get_text(self, node: Any, location: Location) -> str:
        self._character_count += len(node.value)
        if self._character_count > MAX_BYTES:
            raise self.build_error(location[:1], LIMIT_MESSAGE)
        quoted = not self._is_typed and node.style is None and _SMART_QUOTED.fullmatch(node.value)
        return quoted[1] if quoted else node.value

    def _convert_sequence(self, node: yaml.SequenceNode, location: Location) -> list[Any]:
        if self._check_list:
            texts = [item.value if isinstance(item, yaml.ScalarNode) else "" for item in node.value]
            # A quoted value is unambiguous, so it counts as followed by a space.
            has_space = [
                bool(right.start_mark.index > left.end_mark.index + 1 or getattr(left, "style", ""))
                for left, right in pairwise(node.value)
            ]
            try:
                self._check_list(str(location[-1]), texts, has_space)
            except ValueError as error:
                raise self.build_error(location, str(error)) from None
        return [self._convert_node(item, (*location, i)) for i, item in enumerate(node.value)]

    def _convert_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            is_scalar = isinstance(key_node, yaml.ScalarNode)
            key = self._get_text(key_node, location) if is_scalar else "?"
            key = key if self._is_typed else key.strip().lower()
            child = (*location, key)
            self._lines[child] = key_node.start_mark.line + 1
            if self._is_typed and not key_node.tag.endswith((":str", ":merge")):
                raise self.build_error(child, f"the key '{key}' is not a string. Quote it.")
            if key in mapping:
                raise self.build_error(child, f"'{key}' is given twice. Keep one.")
            mapping[key] = self._convert_node(value_node, child)
        merged = mapping.pop("<<", {})
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self.build_error((*location, "<<"), "'<<' needs an alias of a mapping.")
            mapping = defaults | mapping
        return mapping


def _normalize_whitespace(line: str) -> str:
    """Replace no-break spaces, and the tabs that YAML allows but PyYAML rejects.

    A tab in the indentation has no defined width, so it is kept and causes a parse error.
    """
    line = line.replace("\N{NO-BREAK SPACE}", " ").rstrip(" \t")
    content = line.lstrip(" \t")
    start = 0 if content.startswith("#") else len(line) - len(content)
    return line[:start] + line[start:].replace("\t", " ")
