"""Reader groups, such as L1 and L2, from the `group` column of any table with a `reader`."""

from collections.abc import Iterable
from dataclasses import replace

from harness.data.corpora.corpus import Corpus
from harness.data.tables.table import Table, merge_notes
from harness.errors import InputError

GROUP_COLUMNS = ["reader", "group"]
MISSING_GROUPS = ["", "NA", "N/A", "#N/A", "NaN", "nan"]


def assign_reader_groups(corpus: Corpus, tables: Iterable[Table]) -> Corpus:
    """Return `corpus` with the groups in `tables`, which have the `GROUP_COLUMNS`.

    Raises:
        InputError: A reader is in two groups, or `tables` give no reader of `corpus` a group.
    """
    groups: dict[str, str] = {}
    paths = []
    for table in tables:
        paths.append(table.path)
        pairs = table.cells[GROUP_COLUMNS].drop_duplicates()
        pairs = pairs[pairs["reader"].isin(corpus.reader_names)]
        for line, reader, group in pairs[~pairs["group"].isin(MISSING_GROUPS)].itertuples():
            if groups.setdefault(reader, group) != group:
                raise InputError(
                    f"{table.format_location(line)}: reader '{reader}' is in the groups "
                    f"'{groups[reader]}' and '{group}'. Use a column with one value a reader."
                )
    if not paths:
        return corpus
    if not groups:
        raise InputError(
            f"{paths[0]} has a group for none of the corpus's readers, such as "
            f"'{corpus.reader_names[0]}'. Use the same reader names in all files."
        )
    notes = {"readers with no group": len(corpus.reader_names) - len(groups)}
    return replace(
        corpus,
        reader_groups=dict(sorted(groups.items())),
        notes=merge_notes([corpus.notes, notes]),
    )
