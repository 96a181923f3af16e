"""CSV export: the results as DataFrames, for the CSV files and the Python API."""

import pandas as pd

from harness.analysis.comparisons import COLLAPSE_COLUMNS
from harness.analysis.cross_checks import CROSS_CHECKS
from harness.analysis.results import Results
from harness.analysis.scanpath_metrics import READER_SCANPATH_METRICS, SCANPATH_METRICS

TEST_COLUMNS = ("seeds", "gain", "se", "low", "high", "p", "p_adjusted", "verdict")
EQUIVALENCE_COLUMNS = ("margin", "p_equivalent_adjusted")
FAMILY_COLUMNS = ("family", "family_size")
POWER_COLUMNS = (
    *("smallest_gain", "seeds_needed", "would_help"),
    *("seed_variance", "example_variance", "draw_variance"),
)
RUN_COLUMNS = (
    *("seed", "dev_score", "test_score", "seconds", "status"),
    *("rerun", "draw", "best_epoch", "degenerate", "error", "known_faults"),
)
SIDE_COLUMNS = (
    "score",
    "reference_score",
    "chosen",
    "tasks",
    "beats_baseline_and_controls",
    "degenerate",
)
ROBUSTNESS_COLUMNS = (
    "all_settings",
    "helps_in_at_least",
    "chance_better",
    "worst_setting",
    "worst_gain",
)
VIEW_STATISTICS = (
    "coverage",
    "gaze_dose",
    "gaze_accuracy",
    "majority_accuracy",
    "surface_accuracy",
    "gaze_passes_done",
    "gaze_train_loss",
    "gaze_loss",
    "gaze_head_advantage",
    "unseen_covered_tokens",
    "unseen_covered_share",
)
OPTIONAL_VIEW_STATISTICS = (
    *("predictor_loss", "predictor_surface_loss", "predictor_advantage"),
    *("surface_r2", "surprisal_r2"),
)
"""Columns of views.csv only in a study that records them."""
PATH_STATISTICS = (
    *SCANPATH_METRICS,
    "generator_bits",
    "histogram_bits",
    *READER_SCANPATH_METRICS,
    "path_similarity",
)


def build_csv_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Return the DataFrame of each CSV file for `results`, keyed by file stem."""
    axes, contrasts, is_study = results.axes, results.comparisons, results.is_study
    side_columns = SIDE_COLUMNS if is_study else ("score", "reference_score", "degenerate")
    extra_columns = ["is_synthetic", "planted"] if is_study else []
    if not is_study and contrasts["is_control"].any():
        extra_columns = ["beats_baseline_and_controls"]
    names = pd.Series(
        [
            ", ".join(f"{axis}={value}" for axis, value in row.items() if pd.notna(value))
            for row in contrasts[axes].to_dict("records")
        ],
        dtype=object,
    )
    effects = results.effects.assign(worst_setting=results.effects["worst"].map(names))
    run_columns = (
        ["run_id", *axes, *RUN_COLUMNS, *results.metadata.diagnostics]
        if is_study
        else [*axes, "seed", "test_score", "status", "degenerate"]
    )
    errors = results.errors.join(contrasts[axes], on="contrast")
    comparison_columns = [
        *(*axes, "against", *TEST_COLUMNS, *side_columns, *FAMILY_COLUMNS, *POWER_COLUMNS),
        *(
            *CROSS_CHECKS,
            "note",
            *EQUIVALENCE_COLUMNS,
            "own_seed_variance",
            "scope",
            "null_result",
            "rules_out_above",
        ),
        *(*COLLAPSE_COLUMNS, "converged_gain", *extra_columns),
    ]
    effect_columns = [
        *("kind", "name", "level", "against", "settings", *TEST_COLUMNS, *ROBUSTNESS_COLUMNS),
        *(*POWER_COLUMNS, "note", *FAMILY_COLUMNS, "first_gain", "second_gain"),
        *(*EQUIVALENCE_COLUMNS, "scope", "converged_gain"),
    ]
    return {
        "runs": results.runs[run_columns],
        "comparisons": contrasts[comparison_columns],
        "effects": effects[effect_columns],
        "variance": results.variance,
        "errors": errors[[*axes, *results.errors.columns.drop("contrast")]],
        "views": build_views_table(results),
        "paths": build_paths_table(results),
        "baselines": build_baselines_table(results),
    }


def build_baselines_table(results: Results) -> pd.DataFrame:
    """Return a row for each baseline in `results`, omitting method-specific axes."""
    rows = results.baselines
    axes = [axis for axis in results.axes if rows[axis].notna().any()]
    table = rows[[*axes, "seeds", "score", "sd"]]
    if not results.is_study:
        return table
    tasks = pd.DataFrame(results.metadata.tasks.values(), list(results.metadata.tasks))
    return table.join(tasks[["metric", "majority_score"]], on="task")


def build_views_table(results: Results) -> pd.DataFrame:
    """Return a row for each gaze arm in `results` that reads a binned view."""
    recorded = [name for name in OPTIONAL_VIEW_STATISTICS if name in results.cells]
    statistics = [*VIEW_STATISTICS, *recorded]
    columns = [*dict.fromkeys([*results.axes, "bins"]), "occupancy", "near_constant", *statistics]
    views = results.cells.reindex(columns=columns).dropna(subset="occupancy")
    bins = pd.DataFrame(
        views.pop("occupancy").tolist(), views.index, [f"bin_{n}" for n in range(6)]
    )
    return views.astype({"near_constant": bool} | dict.fromkeys(statistics, float)).join(bins)


def build_paths_table(results: Results) -> pd.DataFrame:
    """Return a row for each scanpath arm or control in `results` that has scanpath metrics."""
    columns = [*results.free_axes, *PATH_STATISTICS]
    paths = results.cells.reindex(columns=columns).dropna(subset="skip_rate")
    return paths.astype(dict.fromkeys(PATH_STATISTICS, float))


def render_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as UTF-8 CSV without the index, escaping spreadsheet formulas."""
    text_columns = frame.select_dtypes(["object", "str"]).columns
    escaped = {
        name: pd.Series(map(_escape_formula, frame[name]), frame.index, object)
        for name in text_columns
    }
    return frame.assign(**escaped).to_csv(index=False, lineterminator="\n").encode()


def _escape_formula(value: object) -> object:
    """Prevent CSV injection: a spreadsheet would evaluate a name such as `=A1`."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
