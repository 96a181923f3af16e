"""The options that say how `compare` reads its input."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.data.tables.header import normalize_column_name
from harness.data.tables.selection import Selection
from harness.errors import InputError

RUN_COLUMNS = ("system", "seed")
OPTIONAL_COLUMNS = ("task", "example", "position", "unit", "score", "label", "prediction", "draw")
COLUMNS = (*RUN_COLUMNS, *OPTIONAL_COLUMNS)


@dataclass(frozen=True)
class InputOptions:
    selection: Selection = field(default_factory=Selection)
    unchecked_columns: Sequence[str] = ()
    """The columns that the user states are irrelevant."""
    decimal_mark: str | None = None

    @classmethod
    def parse(
        cls,
        column: str | Sequence[str],
        where: str | Sequence[str],
        ignore: str | Sequence[str],
        encoding: str,
        decimal_mark: str | None,
    ) -> "InputOptions":
        """Parse the options of `harness.compare`, or raise InputError if one is invalid."""
        column, where, ignore = (
            [value] if isinstance(value, str) else value for value in (column, where, ignore)
        )
        selection = Selection.parse(column, where, encoding)
        selection.check_names(COLUMNS)
        if decimal_mark not in (None, ".", ","):
            raise InputError(f"--decimal-mark must be '.' or ',', got '{decimal_mark}'.")
        return cls(selection, ignore, decimal_mark)

    def is_unchecked(self, column: str) -> bool:
        """Return whether `--ignore` names `column`."""
        return normalize_column_name(column) in map(normalize_column_name, self.unchecked_columns)
