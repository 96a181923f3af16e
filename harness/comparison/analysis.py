"""The analysis of a table of external results, with its cautions and notes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.analysis.metadata import Metadata, TableMetadata
from harness.analysis.metrics import METRICS, JackknifeScores
from harness.analysis.multiple_testing import MIN_SEEDS
from harness.analysis.nulls import UNINFORMATIVE
from harness.analysis.reliability import flag_stuck_runs, have_common_scale
from harness.analysis.results import NOT_TESTED, Results, analyze_runs
from harness.comparison.design import build_contrasts, parse_controls
from harness.data.scores.options import InputOptions
from harness.data.scores.table import ScoredRun, read_scores
from harness.errors import InputError, format_suggestion

AXES = ["task", "system"]
MAX_LISTED = 10
"""The maximum number of seeds, and of systems, listed by the cautions of one kind."""


def analyze_table(
    source: Path | pd.DataFrame,
    baseline: str,
    *,
    controls: Sequence[str] = (),
    metric: str | None,
    positive: str | None,
    lower_is_better: bool,
    margin: float | None,
    target_gain: float | None,
    alpha: float,
    input_options: InputOptions | None = None,
) -> Results:
    """Compare each system in `source` with `baseline`. `harness.compare` documents the options."""
    if not 0 < alpha < 0.5:
        raise InputError(f"alpha must be in (0, 0.5), got {alpha}.")
    for name, value in (("margin", margin), ("gain", target_gain)):
        if value is not None and not value > 0:  # also rejects NaN
            raise InputError(f"{name} must be greater than 0, got {value}.")
    table = read_scores(
        source,
        metric,
        positive,
        has_controls=bool(controls),
        lower_is_better=lower_is_better,
        options=input_options,
    )
    scored = table.runs
    is_per_example = bool(len(scored[0].scores.leave_one_out))
    has_single_runs = is_per_example and len({(r.task, r.system) for r in scored}) == len(scored)
    if has_single_runs:  # the seeds need not match, since the pairs are examples
        scored = [replace(run, seed=scored[0].seed) for run in scored]
    cells = pd.DataFrame(
        dict.fromkeys((run.task, run.system) for run in scored).keys(), columns=AXES
    )
    cell_indices = {(task, system): index for index, (task, system) in enumerate(cells.to_numpy())}
    for task, systems in cells.groupby("task")["system"]:
        if baseline not in set(systems):
            raise InputError(
                f"Task '{task}' has no system '{baseline}'. {format_suggestion(baseline, systems)}"
            )
    references = [cell_indices[task, baseline] for task in cells["task"]]
    cells = cells.assign(baseline=references, group=cells["system"], tuned=None, choices=None)
    system_controls = parse_controls(controls, list(cells["system"].unique()), baseline)
    contrasts = build_contrasts(cells, system_controls, margin)
    if not contrasts:
        kinds = "The only system that is no control" if controls else "The only system"
        raise InputError(f"{kinds} is '{baseline}'. Add the results of another.")

    def get_scores(run_id: str) -> JackknifeScores:
        scores, sign = scored[int(run_id)].scores, -1 if lower_is_better else 1
        return JackknifeScores(sign * scores.full_score, sign * scores.leave_one_out)

    runs = _build_run_table(scored, cell_indices)
    done = runs[runs["status"] == "done"]
    is_collapsed = done["degenerate"].astype(bool)
    if not metric:
        is_collapsed = flag_stuck_runs(done, lower_is_better)
        # A system that always has one score is deterministic, and has not collapsed.
        is_constant = is_collapsed.groupby(done["cell"]).transform("all")
        runs.loc[done.index, "degenerate"] = is_collapsed & ~is_constant
    runs["draw"] = _index_draws(runs, {name for c in system_controls.values() for name in c})
    table_metadata = TableMetadata(
        baseline=baseline,
        metric=METRICS[metric].title if metric else "score",
        lower_is_better=lower_is_better,
        per_example=is_per_example,
        has_predictions=bool(metric),
        used_columns=table.used_columns,
        ignored_columns=table.ignored_columns,
    )
    metadata = Metadata(
        name=source.name if isinstance(source, Path) else "results",
        seeds=list(runs["seed"].unique()),
        alpha=alpha,
        margins={"score": margin} if margin else {},
        target_gain=target_gain,
        table=table_metadata,
        min_seeds=1 if has_single_runs else MIN_SEEDS,
    )
    results = analyze_runs(metadata, AXES, cells, runs, contrasts, get_scores)
    if not results.comparisons["seeds"].any():
        raise InputError(
            f"No system shares a seed with '{baseline}'. Use the same seed values for every system."
        )
    cautions = _limit_cautions(table.notes)
    cautions += _limit_cautions(list(_describe_invalid_predictions(scored)))
    results, collapse_cautions = _annotate_collapsed_runs(results, done, is_collapsed, bool(metric))
    cautions += _limit_cautions(collapse_cautions)
    magnitudes = done["test_score"].abs().groupby(done["task"]).max()
    if not metric and not have_common_scale(magnitudes):
        results = replace(results, effects=results.effects[:0], variance=results.variance[:0])
        cautions.append(
            f"Gains are not pooled over tasks, because their scales differ: scores reach "
            f"{magnitudes.min():.4g} on {magnitudes.idxmin()} and {magnitudes.max():.4g} on "
            f"{magnitudes.idxmax()}."
        )
    cautions += _annotate_controls(results)
    if has_single_runs:
        results.runs["seed"] = [table.runs[int(run_id)].seed for run_id in results.runs["run_id"]]
        _append_note(results.comparisons, results.comparisons.index, "these two models only")
    if not is_per_example:
        _append_note(results.comparisons, results.comparisons.index, "this test set only")
    return replace(results, metadata=replace(metadata, cautions=cautions))


def _index_draws(runs: pd.DataFrame, controls: set[str]) -> pd.Series:
    """Return the index of each run's draw, or NaN. Raises InputError if a control lacks some."""
    names = runs["draw"].where(runs["system"].isin(controls) & (runs["draw"] != ""))
    done = runs[runs["status"] == "done"]
    for (task, system), draws in names[done.index].groupby([done["task"], done["system"]]):
        if draws.notna().any() and draws.isna().any():
            raise InputError(
                f"The control {_describe_system(task, system)} has a draw in some seeds only. "
                "Give one in every seed."
            )
    return pd.Series(pd.factorize(names)[0], runs.index, float).where(names.notna())


def _annotate_controls(results: Results) -> list[str]:
    """Name each control in the notes, and limit the claim where it has no two draws."""
    comparisons, cautions = results.comparisons, []
    draw_counts = results.runs.groupby("cell")["draw"].nunique()
    for index, row in comparisons[comparisons["is_control"]].iterrows():
        (cell,) = row["references"]
        note = f"control: {results.cells['system'].iloc[cell]}"
        if draw_counts[cell] < 2:
            note += "; this corpus and these permutations only"
            cautions = [
                "With no 'draw' column that names two or more permutations of a control, a gain "
                "over it leaves out the corpus's sampling error, and speaks of this corpus and "
                "these permutations only."
            ]
        _append_note(comparisons, pd.Index([index]), note)
    return cautions


def _append_note(comparisons: pd.DataFrame, rows: pd.Index, note: str) -> None:
    notes = comparisons.loc[rows, "note"]
    comparisons.loc[rows, "note"] = (notes + f"; {note}").str.removeprefix("; ")


def _limit_cautions(cautions: list[str]) -> list[str]:
    if len(cautions) <= MAX_LISTED:
        return cautions
    return [*cautions[:MAX_LISTED], f"{len(cautions) - MAX_LISTED:,} similar cases are not listed."]


def _describe_system(task: object, system: object) -> str:
    return f"'{system}'" if task == "all" else f"'{system}' on {task}"


def _describe_invalid_predictions(scored: list[ScoredRun]) -> Iterator[str]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for run in scored:
        counts[run.task, run.system].update(run.invalid_predictions)
    for (task, system), invalid in counts.items():
        if invalid:
            values = ", ".join(
                f"{name[:40]!r} ({count:,})" for name, count in invalid.most_common(3)
            )
            yield (
                f"Predictions of {_describe_system(task, system)} that match no label count as "
                f"incorrect: {invalid.total():,} over all seeds, most often {values}."
            )


def _annotate_collapsed_runs(
    results: Results, runs: pd.DataFrame, is_collapsed: pd.Series, has_predictions: bool
) -> tuple[Results, list[str]]:
    """Name collapsed seeds in the notes, and withhold verdicts on a constant predictor.

    Returns:
        The annotated results, and a caution for each system with collapsed seeds.
    """
    comparisons, cautions = results.comparisons.copy(), []
    run_counts, untested_systems = runs["cell"].value_counts(), set()
    for cell, rows in runs[is_collapsed].groupby("cell"):
        task, system = rows[AXES].iloc[0]
        affected = comparisons.index[
            (comparisons["arms"].str[0] == cell) | (comparisons["references"].str[0] == cell)
        ]
        name, seeds = _describe_system(task, system), ", ".join(rows["seed"][:MAX_LISTED])
        if len(rows) > MAX_LISTED:
            seeds += f" and {len(rows) - MAX_LISTED:,} more"
        if not has_predictions:
            scores = " or ".join(f"{score:g}" for score in rows["test_score"].unique()[:3])
            note = f"{name} is stuck at {scores} in seeds {seeds}"
            cautions.append(f"{note}.")
        elif len(rows) < run_counts[cell]:
            note = f"{name} has a constant prediction in seeds {seeds}"
            cautions.append(f"{note}.")
        else:
            note = f"{name} has a constant prediction in every seed"
            cautions.append(f"{note}, so its contrasts have no verdict and are not pooled.")
            test_columns = ["p_adjusted", "p_equivalent_adjusted", "smallest_gain", "seeds_needed"]
            comparisons.loc[affected, [*test_columns, "rules_out_above"]] = float("nan")
            comparisons.loc[affected, ["verdict", "would_help", "scope"]] = "undecided", "", ""
            comparisons.loc[affected, "note"] = NOT_TESTED
            comparisons.loc[affected, "null_result"] = f"{UNINFORMATIVE}: it could not be tested"
            is_untested = comparisons["arms"].isin(comparisons.loc[affected, "arms"])
            comparisons.loc[is_untested, "beats_baseline_and_controls"] = False
            untested_systems.update(comparisons.loc[affected, "system"])
        _append_note(comparisons, affected, note)
    effects = results.effects[~results.effects["name"].isin(untested_systems)]
    return replace(results, comparisons=comparisons, effects=effects), cautions


def _build_run_table(
    scored: list[ScoredRun], cell_indices: dict[tuple[str, str], int]
) -> pd.DataFrame:
    """Return one row per run. A seed of a task that a system lacks is a missing run."""
    done = pd.DataFrame(
        [
            (
                str(i),
                run.task,
                run.system,
                run.seed,
                run.scores.full_score,
                run.is_constant,
                run.draw,
                "done",
            )
            for i, run in enumerate(scored)
        ],
        columns=["run_id", *AXES, "seed", "test_score", "degenerate", "draw", "status"],
    )
    planned = done[AXES].drop_duplicates().merge(done[["task", "seed"]].drop_duplicates())
    runs = (
        planned.merge(done, how="left")
        .fillna({"status": "missing"})
        .astype({"degenerate": "boolean"})
    )
    cell = [cell_indices[task, system] for task, system in runs[AXES].to_numpy()]
    return runs.assign(cell=cell, choice=0, rerun=0, dev_score=0.0)
