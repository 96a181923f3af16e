"""Thousands separators in signed numbers, which a custom measure may have."""

from pathlib import Path

import pandas as pd
import pytest

from harness.data.tables.table import Table
from harness.errors import InputError


def parse_cells(*cells):
    return Table(Path("words.csv"), pd.DataFrame({"n400": cells})).parse_numbers("n400").tolist()


@pytest.mark.parametrize("cell", ["-1,336.5", "-1.336,5", "-1 336,5"])
def test_negative_number_with_thousands_separator(cell):
    assert parse_cells(cell, "2") == [-1336.5, 2]


@pytest.mark.parametrize("cells", [("-1,234", "1,500", "12"), ("-1.234", "-12")])
def test_ambiguous_negative_number_is_rejected(cells):
    with pytest.raises(InputError, match="may be a decimal or a number over a thousand"):
        parse_cells(*cells)
