"""Checks of a results table for summary rows, mixed scales and ignored columns that matter."""

import re
import shlex
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from harness.data.tables.header import normalize_column_name
from harness.data.tables.table import Table
from harness.errors import InputError

MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-9, 1e30
"""Outside this range the variances underflow the test's rounding threshold, or overflow."""
_AGGREGATE = r"mean|avg|average|averaged|median|overall|std|stdev|stddev"
_SUMMARY = rf"{_AGGREGATE}|all|total|sum|sd|se|sem|stderr|var|min|max|best|count|summary|ensemble"
_UNIT_COLUMN = re.compile(
    r"(source|src|orig)?(unit|doc|document|cluster|group|article|paragraph|passage|story|dialog|"
    r"dialogue|conversation|speaker|subject|participant|reader|author|user|patient|text|context)"
    r"s?(id|idx|index|no|num|number|name|key)?"
)
_TASK_COLUMN = re.compile(r"(task|dataset|benchmark|testset|metric|split|unit)s?(id|name)?")
_WEIGHT_COLUMN = re.compile(r"(sample|example|instance)?weights?")
_GROUPED_NUMBER = r"[-+]?[1-9]\d{{0,2}}(?:[{separator}]\d{{3}})+"


def is_unit_name(name: str) -> bool:
    """Return whether the column `name`, such as `doc_id`, suggests a unit of sampling."""
    # A text column repeats by chance, so only its identifier counts by name.
    return bool(_UNIT_COLUMN.fullmatch(_normalize_name(name))) and _normalize_name(name) != "text"


def _normalize_name(name: str) -> str:
    return normalize_column_name(re.sub(r"^(params|config|doc)\.(?!id$)", "", name))


def apply_decimal_mark(table: Table, column: str, decimal_mark: str | None) -> Table:
    """Return `table` with the numbers in `column` rewritten so that they have one meaning.

    Raises InputError if a value contradicts `decimal_mark`, or if that is None and every comma may
    be a thousands separator.
    """
    texts = table.cells[column]
    if decimal_mark is None:
        is_grouped = texts.str.fullmatch(_GROUPED_NUMBER.format(separator=","))
        if (is_grouped == texts.str.contains(",", regex=False)).all():
            table.raise_on_invalid_rows(
                is_grouped,
                lambda row: (
                    f"'{row[column]}' in '{column}' may be a decimal or a number over a thousand. "
                    "Pass --decimal-mark , for the first, or --decimal-mark . for the second."
                ),
            )
        return table
    separator = "," if decimal_mark == "." else "."
    pattern = _GROUPED_NUMBER.format(separator=separator) + rf"(?:[{decimal_mark}]\d+)?"
    table.raise_on_invalid_rows(
        texts.str.contains(separator, regex=False) & ~texts.str.fullmatch(pattern),
        lambda row: f"'{row[column]}' in '{column}' contradicts --decimal-mark {decimal_mark}",
    )
    # A fourth decimal keeps the parser from taking the mark for a thousands separator.
    texts = texts.str.replace(separator, "").str.replace(r"[.,](\d{3})$", r".\g<1>0", regex=True)
    return table.assign(**{column: texts})


def check_summary_rows(table: Table) -> None:
    """Raise InputError if a seed, example or task is an aggregate of the others, such as `mean`."""
    for column in ("seed", "example", "task"):
        if column not in table:
            continue
        codes, names = pd.factorize(table.cells[column])
        if len(names) < 2:
            continue
        words = names.str.casefold().str.replace(r"[\W_]+", " ", regex=True).str.strip()
        is_numbered = np.asarray(names.str.contains(r"\d"))
        is_summary = np.asarray(
            words.str.fullmatch(rf"(?:{_SUMMARY})(?: {column}s)?|(?:.* )?(?:{_AGGREGATE})(?: .*)?")
        )
        if column == "seed":
            is_summary = is_summary | np.asarray(names.str.fullmatch(r"\d+%"))
            if is_numbered.sum() >= 2:  # in any language
                is_summary = is_summary | ~is_numbered
        elif column == "example":
            # Examples may be named by their text, in which "mean" and "all" are ordinary words.
            is_identifier = is_numbered.mean() >= 0.5
            is_summary = is_summary & ~is_numbered & (is_identifier or len(names) <= 20)
            is_summary &= np.asarray(words.str.count(" ") < 2)
        if is_summary.any():
            index = is_summary.argmax()
            line = table.cells.index[codes == index][0]
            raise InputError(
                f"{table.format_location(line)}: the {column} '{names[index]}' "
                f"appears to be a summary of other {column}s. Remove its rows, or rename it if it "
                "is not a summary."
            )


def read_finite_numbers(table: Table, column: str) -> np.ndarray:
    """Return `column` of `table` as floats.

    Raises InputError if a value is missing, out of range, or may have a thousands separator.
    """
    values = table.parse_numbers(column, may_be_thousands=False)
    table.raise_on_invalid_rows(
        np.isnan(values), lambda row: f"'{column}' is missing. Fill it in, or remove that run."
    )
    sizes = np.abs(values)
    # 1.204 beside 2 is a decimal, but 1.204 beside 998 may be 1204.
    if sizes.max() >= 100 and sizes.max() > 5 * sizes.min():
        table.parse_numbers(column)
    table.raise_on_invalid_rows(
        (sizes > MAX_MAGNITUDE) | ((sizes > 0) & (sizes.max() < MIN_MAGNITUDE)),
        lambda row: (
            f"'{column}' is {row[column]}, and the supported magnitudes are {MIN_MAGNITUDE:g} to "
            f"{MAX_MAGNITUDE:g}. Rescale the column."
        ),
    )
    return values


def check_score_scales(table: Table, scores: pd.Series) -> None:
    """Raise InputError if some runs of a task are fractions and others are percentages.

    Args:
        table: The rows of one task.
        scores: The score of each run, indexed by system and seed.
    """
    sizes = scores.abs()
    if not 0 < sizes.max() <= 100:
        return
    reference = scores[sizes > sizes.max() / 10].median()
    ratios = (100 * scores / reference).where(sizes <= 1)
    is_fraction = ratios.between(1 / 3, 3).groupby(level=0).transform("all")
    # A single run may be low by chance, so it must match closely and its system must be stable.
    is_close = ratios.between(0.8, 1.25)
    is_stable = (is_close | (scores / reference).between(0.5, 2)).groupby(level=0).transform("all")
    is_fraction |= is_close & is_stable
    if is_fraction.any():
        (system, seed), score = next(iter(scores[is_fraction].items()))
        is_run = (table.cells["system"] == system) & (table.cells["seed"] == seed)
        raise InputError(
            f"{table.format_location(is_run.idxmax())}: system '{system}', seed {seed}, "
            f"scores {score:.4g} and other runs score about {reference:.4g}, so one appears to be "
            "on 0 to 1 and the other on 0 to 100. Use one scale. If they are on one scale, "
            "multiply all scores by 1000."
        )


def check_ignored_columns(table: Table, ignored: Mapping[str, pd.Series]) -> None:
    """Raise InputError if an ignored column divides one task's rows into tasks, or weights them."""
    for name, values in ignored.items():
        quoted = shlex.quote(name)
        if _TASK_COLUMN.fullmatch(_normalize_name(name)) and not (
            "example" in table and is_unit_name(name)
        ):
            remedy = f"Pass --where {quoted}=VALUE, --column task={quoted} or --ignore {quoted}."
        elif _WEIGHT_COLUMN.fullmatch(normalize_column_name(name)) and "example" in table:
            remedy = f"Examples are not weighted. Pass --ignore {quoted} to accept equal weights."
        else:
            continue
        if len(distinct := values[values != ""].unique()) > 1:
            raise InputError(
                f"{table.path}: the column '{name}' would be ignored, but has several values "
                f"within a task, such as '{distinct[0]}' and '{distinct[1]}'. {remedy}"
            )


def check_grouping_columns(
    table: Table,
    ignored: Mapping[str, pd.Series],
    example: np.ndarray,
    outcomes: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Raise InputError if an ignored column may be the unit of sampling.

    Such a column groups the examples, and either has a name like `doc_id` or explains the
    differences between systems. Ignoring it makes the intervals too narrow.

    Args:
        table: The rows of one task, which has no `unit` column.
        ignored: The ignored columns, aligned with `table`.
        example: The example index of each row.
        outcomes: The score or correctness of each row.
        labels: The gold label of each row.
    """
    first_rows = np.unique(example, return_index=True)[1]
    for name, values in ignored.items():
        codes = pd.factorize(values)[0]
        groups = pd.factorize(codes[first_rows])[0]
        if not 1 < groups.max() + 1 < len(groups):
            continue
        is_unit = is_unit_name(name)
        if not is_unit and (codes == codes[first_rows][example]).all():
            is_label = pd.Series(codes).groupby(labels).nunique().max() == 1
            means = pd.Series(outcomes).groupby([example, table.cells["system"].to_numpy()]).mean()
            is_unit = not is_label and _has_group_effect(means.unstack().to_numpy(), groups)
        if is_unit:
            raise InputError(
                f"{table.path}: the column '{name}' puts {len(groups):,} examples into "
                f"{groups.max() + 1:,} groups, and ignoring it could make the intervals too "
                "narrow. If examples were sampled in these groups, pass --column "
                f"unit={shlex.quote(name)}. Otherwise pass --ignore {shlex.quote(name)}."
            )


def _has_group_effect(means: np.ndarray, groups: np.ndarray) -> bool:
    """Test by one-way ANOVA whether system differences, [examples, systems], vary by group."""
    sizes = np.bincount(groups)
    between_df, within_df = len(sizes) - 1, len(groups) - len(sizes)
    critical = max(1.2, stats.f.isf(0.001 / means.shape[1], between_df, within_df))
    for differences in (means[:, 1:] - means[:, :1]).T:
        fitted = (np.bincount(groups, differences) / sizes)[groups]
        between = ((fitted - differences.mean()) ** 2).sum() / between_df
        within = ((differences - fitted) ** 2).sum() / within_df
        if between > critical * within + 1e-20 * (means**2).mean():
            return True
    return False
