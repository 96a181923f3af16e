"""Formatting of names and numbers, shared by the PDF, LaTeX and terminal output."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from harness.analysis.allocation import SKIPPED
from harness.analysis.collapse import THESE_MODELS, TYPICAL_RUNS
from harness.analysis.comparisons import BASELINE
from harness.analysis.metadata import Metadata, TableMetadata
from harness.analysis.metrics import METRICS
from harness.analysis.nulls import UNINFORMATIVE
from harness.analysis.results import AVERAGE, CORE_AXES, Results
from harness.analysis.staged_results import CONTROL_SKIPPED
from harness.reports.names import (
    GAZE_AXES,
    find_distinguishing_axes,
    format_arm_names,
    format_encoder_names,
    format_setting,
    format_settings,
)
from harness.reports.names import join_nonempty as join_nonempty

VERDICT_LABELS = {
    "helps": "better",
    "hurts": "worse",
    "equivalent": "equivalent",
    "undecided": "undecided",
}
EFFECT_LABELS = VERDICT_LABELS | {"helps": "positive", "hurts": "negative"}
"""Verdict labels for a difference between two gains, or for a slope."""
MIN_SHOWN_P = 1e-4


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_share(count: int, total: int, noun: str) -> str:
    """Return a phrase for `count` of `total`: "2 of the 6 arms", "all 6 arms" or "the only arm"."""
    if count < total:
        return f"{f'{count:,}' if count else 'none'} of the {format_count(total, noun)}"
    return {1: f"the only {noun}", 2: f"both {noun}s"}.get(total, f"all {total:,} {noun}s")


def join_words(words: Iterable[str], conjunction: str = "and") -> str:
    """Join `words` as in "a, b and c"."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def capitalize_first(text: str) -> str:
    """Capitalize the first letter of `text`, and keep the case of the others."""
    return text[:1].upper() + text[1:]


def format_number(value: Any, format_spec: str) -> str:
    """Format `value` by `format_spec` with a Unicode minus sign. NaN gives ""."""
    return "" if pd.isna(value) else format(value, format_spec).replace("-", "\N{MINUS SIGN}")


def format_p_value(value: float, prefix: str = "") -> str:
    """Format the p-value `value`, as an equation or inequality if `prefix` names it."""
    if value < MIN_SHOWN_P:
        return f"{prefix} < {MIN_SHOWN_P:g}".strip()
    return f"{prefix} = {value:.2g}" if prefix else format_number(value, ".2g")


def format_truncation_note(size: int, limit: int, file_name: str) -> str:
    """Return a note that refers to `file_name` if `size` exceeds `limit`, else ""."""
    if size <= limit:
        return ""
    return f"These are the first {limit:,} of {size:,}; {file_name} has them all."


def strip_common_setting(rows: pd.DataFrame) -> pd.Series:
    """Return the `setting` of `rows`, without the `block` suffix if all rows have the same one."""
    if rows["block"].nunique() != 1:
        return rows["setting"]
    return rows["setting"].str.removesuffix(f", {rows['block'].iloc[0]}")


def format_departures(checks: Mapping[str, Any]) -> str:
    """Return a sentence listing the deviations from a paper: keys of `checks` with true values."""
    departures = "; ".join(name for name, differs in checks.items() if differs)
    return f"This study differs from the paper's: {departures}." if departures else ""


def format_verdict(row: pd.Series, labels: Mapping[str, str] = VERDICT_LABELS) -> str:
    """Return the label, from `labels`, of the verdict of `row`, qualified by its scope."""
    templates = {TYPICAL_RUNS: "typically {}", THESE_MODELS: "{} (these models only)"}
    template = "{}" if row["verdict"] == "undecided" else templates.get(row["scope"], "{}")
    return template.format(labels[row["verdict"]])


@dataclass(frozen=True)
class FormattedResults:
    """`Results` with display names and formatted numbers for each row."""

    results: Results

    @property
    def metadata(self) -> Metadata:
        return self.results.metadata

    @property
    def table(self) -> TableMetadata:
        """The metadata of `harness compare`. Requires that `results.is_study` is false."""
        assert self.metadata.table is not None
        return self.metadata.table

    @property
    def unit(self) -> str:
        return "points" if self.results.is_study else self.table.metric

    @property
    def run_count(self) -> int:
        """The planned runs, without those that staged allocation skipped."""
        return int((self.results.runs["status"] != SKIPPED).sum())

    @property
    def arm_title(self) -> str:
        """The header of a column of arms."""
        return "Arm" if self.results.is_study else "System"

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.metadata.alpha):g}%"

    @property
    def margins(self) -> str:
        """The equivalence margins of the metrics in use, as in "±0.2 for accuracy"."""
        used = {task.metric for task in self.metadata.tasks.values()}
        return join_words(
            f"±{size:g} for {METRICS[name].title}" if name in METRICS else f"±{size:g}"
            for name, size in self.metadata.margins.items()
            if name in used or not self.results.is_study
        )

    @cached_property
    def star_levels(self) -> list[float]:
        """The significance levels for one, two and three stars."""
        return [self.metadata.alpha / divisor for divisor in (1, 5, 50)]

    @cached_property
    def decimals(self) -> int:
        """Decimal places: 2 for a study, and for a table enough to show its standard errors."""
        errors = self.results.comparisons["se"]
        if self.results.is_study or not (errors > 0).any():
            return 2
        return min(8, max(2, 1 - math.floor(math.log10(errors[errors > 0].median()))))

    def format_magnitude(self, value: Any) -> str:
        """Format `value`. An infinite one is a gain beyond the metric's range."""
        return "out of range" if value == math.inf else format_number(value, f".{self.decimals}f")

    def format_upper_bound(self, value: float) -> str:
        """Format `value` rounded up, so that it remains a bound."""
        return self.format_magnitude(math.ceil(value * 10**self.decimals) / 10**self.decimals)

    def format_signed(self, value: Any) -> str:
        return format_number(value, f"+z.{self.decimals}f")

    def append_unit(self, number: str) -> str:
        """Return `number` with the unit of a study's scores. A table's scores have none."""
        return f"{number} points" if self.results.is_study else number

    def format_estimate(self, row: pd.Series) -> str:
        """Return the gain of `row` for a sentence, with its CI and the p-value of its verdict."""
        p_value = ""
        if row["verdict"] == "equivalent":
            p_value = format_p_value(row["p_equivalent_adjusted"], "Holm-adjusted TOST p")
        elif pd.notna(row["p_adjusted"]):
            p_value = format_p_value(row["p_adjusted"], "Holm-adjusted p")
        interval = f"{self.confidence} CI {row['interval']}" if row["interval"] else ""
        gain, details = self.append_unit(row["gain_text"]), join_nonempty(interval, p_value)
        return f"{gain} ({details})" if details else gain

    def format_task_title(self, name: str) -> str:
        title = format_setting(self.metadata, "task", name)
        return f"{title}‡" if self.metadata.tasks[name].caveat else title

    def format_reference(self, against: str) -> str:
        """Return the name of the reference `against`: the baseline, a control or another arm."""
        if against == BASELINE:
            return BASELINE
        method_name = self.metadata.get_display_name("method", against)
        return self.metadata.get_display_name("signal", against, method_name)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """The baselines, with `block` (encoder, K, other settings) and `setting` (task, block).

        `key` has the same values without display names, for the name of a table or figure.
        """
        baselines, metadata = self.results.baselines, self.metadata
        if not self.results.is_study:
            return baselines.assign(block="", setting=baselines["task"], key=baselines["task"])
        extra_axes = find_distinguishing_axes(baselines, self.results.free_axes, CORE_AXES)
        encoders = format_encoder_names(metadata, baselines["encoder"])
        shown_axes = dict.fromkeys(["k", *baselines.filter(["adapter"]), *extra_axes])
        settings = format_settings(metadata, baselines, list(shown_axes))
        blocks = list(map(join_nonempty, encoders, settings))
        titles = map(self.format_task_title, baselines["task"])
        keys = baselines[["task", "encoder", "k", *extra_axes]].to_numpy()
        return baselines.assign(
            block=blocks,
            setting=list(map(join_nonempty, titles, blocks)),
            key=[join_nonempty(*values) for values in keys],
        )

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """The contrasts, with `block`, `setting`, `key`, the arm's `name` and its suffix `variant`.

        The contrasts of planted arms are left out, so that no section can count them as gaze. So
        are those that staged allocation did not run.
        """
        comparisons = self.results.comparisons
        is_omitted = comparisons["is_synthetic"] | (comparisons["note"] == CONTROL_SKIPPED)
        rows = self._format_contrasts(comparisons[~is_omitted])
        if not self.results.is_study:
            return rows.assign(name=rows["system"], variant="")
        is_average, task_counts = rows["task"] == AVERAGE, rows["arms"].map(len).astype(str)
        for index in rows.index[is_average]:
            row, count = rows.loc[index], task_counts[index]
            rows.loc[index, "setting"] = f"Average of {count} tasks, {row['block']}"
            rows.loc[index, "key"] = f"{AVERAGE} {count}, {row['key'].partition(', ')[2]}"
        rows["variant"] = ""
        for _, group in rows.groupby(["block", "method"]):
            within = ["tasks", "signal", *GAZE_AXES]
            axes = find_distinguishing_axes(group, self.results.free_axes, within)
            rows.loc[group.index, "variant"] = format_settings(self.metadata, group, axes)
        return rows.assign(name=format_arm_names(self.metadata, rows, rows["variant"].tolist()))

    @cached_property
    def planted_contrasts(self) -> pd.DataFrame:
        """The contrasts of planted arms, with `setting` and the arm's `name`."""
        comparisons = self.results.comparisons
        rows = self._format_contrasts(comparisons[comparisons["is_synthetic"]])
        if rows.empty:
            return rows.assign(name="")
        # A planted cell has no measure, but settings that follow the measure can differ.
        cells = self.results.cells.iloc[[arms[0] for arms in rows["arms"]]]
        cells = cells.drop(columns=["choices", *self.metadata.diagnostics], errors="ignore")
        within = ["baseline", "method", "corpus", "strength"]
        axes = [*within[1:], *find_distinguishing_axes(cells, list(cells), within)]
        return rows.assign(name=format_settings(self.metadata, cells, axes))

    @cached_property
    def single_contrasts(self) -> pd.DataFrame:
        """The contrasts of a single task, excluding averages over tasks."""
        return self.contrasts[self.contrasts["arms"].map(len).astype(int) == 1]

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The pooled effects, with the display name `label`.

        A pooled null result is uninformative if one of its contrasts is.
        """
        effects, contrasts = self.results.effects, self.single_contrasts
        flagged = contrasts[contrasts["is_uninformative"]]
        keys = set(zip(flagged["group"], flagged["against"], strict=True))
        is_flagged = [key in keys for key in zip(effects["name"], effects["against"], strict=True)]
        is_null = (effects["kind"] == "view") & ~effects["verdict"].isin(["helps", "hurts"])
        rows = effects.assign(
            label=list(map(self.format_group, effects["name"])),
            is_uninformative=is_null & pd.Series(is_flagged, effects.index, bool),
        )
        return self._add_formatted_columns(rows)

    def format_group(self, group: str) -> str:
        """Return the name of the arms that are pooled as `group`: their method and view."""
        if not self.results.is_study:
            return group
        method, *parts = group.split(", ")
        views = set(self.results.cells["view"].dropna())
        return join_nonempty(
            format_setting(self.metadata, "method", method),
            *(
                format_setting(self.metadata, "view" if part in views else "signal", part)
                for part in parts
                if {part} != views
            ),
        )

    def _format_contrasts(self, rows: pd.DataFrame) -> pd.DataFrame:
        has_reason = rows["null_result"].astype(str).str.startswith(UNINFORMATIVE)
        rows = rows.assign(is_uninformative=has_reason & (rows["scope"] != ""))
        rows = self._add_formatted_columns(rows)
        return rows.join(self.baselines[["block", "setting", "key"]], on="baseline")

    def _add_formatted_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        bounds = zip(
            map(self.format_signed, rows["low"]), map(self.format_signed, rows["high"]), strict=True
        )
        rows = rows.assign(
            reference=list(map(self.format_reference, rows["against"])),
            gain_text=list(map(self.format_signed, rows["gain"])),
            interval=[f"[{low}, {high}]" if low else "" for low, high in bounds],
            is_short=rows["seeds"] < rows["seeds"].max(),
            stars=["*" * sum(p < level for level in self.star_levels) for p in rows["p_adjusted"]],
            is_small=rows["p_equivalent_adjusted"] < self.metadata.alpha,
        )
        return rows.assign(marked_gain=list(map(_format_marked_gain, rows.to_dict("records"))))


def _format_marked_gain(row: Mapping[Any, Any]) -> str:
    marks = {"≈": row["is_small"], "§": row["is_uninformative"], "!": row.get("degenerate")}
    return row["gain_text"] + row["stars"] + "".join(mark for mark in marks if marks[mark])
