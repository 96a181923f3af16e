"""The public Python API, which the CLI's plan, sweep, tune, report, merge and compare call."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from harness.cluster.compute import Compute, open_compute
from harness.errors import InputError
from harness.methods import registry
from harness.report_writer import check_compare_output, identify_table
from harness.store.ledger import Ledger
from harness.store.manifest import StoredPlan
from harness.store.output import Output
from harness.study import loader
from harness.study.axes import get_all_axis_parsers
from harness.study.plan import Plan, make_plan
from harness.training.method import Method

if TYPE_CHECKING:
    import pandas as pd

    from harness.analysis.results import Results
    from harness.sweep.plan_summary import PlanSummary
    from harness.tuning.driver import TuningResult

CONFIRMATION_THRESHOLD_SECONDS = 3600
Axes = Mapping[str, Any] | Sequence[str]
"""A mapping from axis to a value or list of values, or the CLI's `AXIS=V1,V2` strings."""


@dataclass(frozen=True)
class Report:
    """The results of a sweep. The frames have the columns of the CSV files.

    A notebook displays its findings and main figure.
    """

    out: Path | str | None
    """The output directory or s3:// URI. None if no files were written."""
    findings: list[str]
    """The summary sentences, cautions first."""
    runs: pd.DataFrame
    comparisons: pd.DataFrame
    effects: pd.DataFrame
    variance: pd.DataFrame
    errors: pd.DataFrame
    views: pd.DataFrame
    paths: pd.DataFrame
    baselines: pd.DataFrame
    _results: Results | None = field(default=None, repr=False, compare=False, kw_only=True)

    @property
    def is_complete(self) -> bool:
        """Whether every planned run is done, or skipped by staged allocation."""
        return bool(self.runs["status"].isin(["done", "skipped"]).all())

    @classmethod
    def from_results(cls, results: Results, out: Path | str | None) -> Report:
        """Build the report of `results`, whose files are in `out`."""
        from harness.reports.cautions import build_cautions
        from harness.reports.findings import build_findings
        from harness.reports.formatting import FormattedResults
        from harness.reports.tables import build_csv_tables

        formatted = FormattedResults(results)
        return cls(
            out,
            [*build_cautions(formatted), *build_findings(formatted)],
            **build_csv_tables(results),
            _results=results,
        )

    def _repr_html_(self) -> str | None:
        from harness.reports.notebook import render_html_summary

        return render_html_summary(self._results, self.findings) if self._results else None


class Interrupted(KeyboardInterrupt):
    """A sweep was stopped. Its finished runs are stored, and any `report` covers them."""

    def __init__(self, report: Report | None) -> None:
        super().__init__()
        self.report = report


@dataclass(frozen=True)
class Study:
    """A study from `load_study`. Each method rereads the data, so it detects changed files."""

    source: loader.LoadedStudy
    data: Path | None

    @property
    def name(self) -> str:
        return self.source.study.name

    def plan(
        self,
        out: str | Path | None = None,
        *,
        address: str | None = None,
        gpu_share: float | None = None,
    ) -> PlanSummary:
        """Estimate the work and cost of a sweep, without training or writing to `out`.

        The arguments are those of `sweep`.

        Returns:
            The cell and run counts, time estimates and minimum detectable effects.

        Raises:
            InputError: The study, its data, `out` or `address` is invalid.
        """
        from harness.sweep.plan_summary import summarize_plan

        output = Output(self._resolve_out(out))
        with self._open_plan(output, address, gpu_share) as (plan, compute):
            return summarize_plan(plan, output.open_store(), compute.capacity)

    def sweep(
        self,
        out: str | Path | None = None,
        *,
        yes: bool | Callable[[], bool] = False,
        quiet: bool = False,
        address: str | None = None,
        gpu_share: float | None = None,
        budget: float | None = None,
    ) -> Report:
        """Train the runs that `out` lacks, and write the report there.

        Args:
            out: The output directory or s3:// URI. The default is `results/NAME`.
            yes: Confirms a sweep estimated at over an hour: True, or a function that prompts.
            quiet: Suppress progress output.
            address: A running Ray cluster, as `auto` or `HOST:PORT`. The default is
                HARNESS_ADDRESS, or else a local cluster.
            gpu_share: The GPU fraction per fine-tuning run, or 0 to use CPUs. The default is
                estimated from the model size.
            budget: Train for about this many hours, the primary questions first. A later sweep
                continues. The default is no limit.

        Returns:
            The report. Its `is_complete` is False if any run failed, or `budget` left some out.

        Raises:
            InputError: The input is invalid, or a long sweep was not confirmed.
            SweepStopped: An error ended the sweep early. Finished runs are stored.
            KeyboardInterrupt: The sweep was interrupted. Finished runs are stored.
        """
        if budget is not None and not 0 < budget < math.inf:
            raise InputError(f"--budget takes a positive number of hours, got {budget}.")
        output = Output(out := self._resolve_out(out))
        with self._open_plan(output, address, gpu_share) as (plan, compute):
            from harness.sweep.driver import run_sweep

            result = run_sweep(
                plan, output, compute, _create_console(quiet), _build_confirmation(yes), budget
            )
        report = (
            Report.from_results(result.results, _get_display_path(out, output))
            if result.results
            else None
        )
        if result.interrupted or report is None:
            raise Interrupted(report)
        return report

    def tune(
        self,
        out: str | Path | None = None,
        *,
        yes: bool | Callable[[], bool] = False,
        quiet: bool = False,
        address: str | None = None,
        gpu_share: float | None = None,
    ) -> TuningResult:
        """Search the study's `tune` ranges on development data, and write `tuned.yaml` in `out`.

        The arguments are those of `sweep`, but `out` must be a local directory, and defaults to
        `results/NAME-tune`.

        Returns:
            The `trials` table and the `study_file`, which is None if any trial failed.

        Raises:
            InputError: The input is invalid, the study has no ranges, or a long search was not
                confirmed.
        """
        output = Output(self._resolve_out(out, "-tune"))
        if output.bucket:
            raise InputError(
                f"--out of `harness tune` must be a directory, not a bucket: {output}."
            )
        with self._open_plan(output, address, gpu_share) as (plan, compute):
            from harness.tuning.driver import run_tuning

            return run_tuning(
                plan, output, compute, _create_console(quiet), _build_confirmation(yes)
            )

    @contextmanager
    def _open_plan(
        self, output: Output, address: str | None, gpu_share: float | None
    ) -> Iterator[tuple[Plan, Compute]]:
        _refresh_methods()
        # An output keeps its precision, or on other hardware every fine-tune would get a new id.
        stored_precision = output.open_remote_store().read_precision()
        with open_compute(address or os.environ.get("HARNESS_ADDRESS"), gpu_share) as compute:
            yield (
                make_plan(self.source, self.data, stored_precision or compute.capacity.precision),
                compute,
            )

    def _resolve_out(self, out: str | Path | None, suffix: str = "") -> str | Path:
        return out or Path("results", self.name + suffix)


def register_method[M: type[Method]](method: M) -> M:
    """Make a method that has no entry point, such as one in a notebook, available to studies.

    Its code is sent to the workers. That code, and the functions, classes and variables that it
    uses, enter the run ids: after an edit, a sweep trains the method's runs again. Registering a
    name again replaces the earlier class.

    Args:
        method: A frozen dataclass that extends `Method`, with a lowercase `name` of its own.

    Returns:
        `method`, so that this function can be a decorator.

    Raises:
        InputError: `method` is invalid, or uses an object that cannot be pickled.
    """
    registry.register_method(method)
    get_all_axis_parsers.cache_clear()
    return method


def load_study(
    study: str | Path | Mapping[str, Any],
    *,
    data: str | Path | None = None,
    quick: bool = False,
    set: Axes = (),
    only: Axes = (),
) -> Study:
    """Load and validate a study.

    Args:
        study: The name of a bundled study, the path of a study file, or a mapping with the keys of
            a study file. A mapping's default `name` is "study".
        data: The data directory. The default is HARNESS_DATA, or else the user data directory.
        quick: Use the study's small version.
        set: Replacement values by axis, such as `{"k": [100, 200], "seeds": 5}`.
        only: The values to keep by axis. Other cells are not trained.

    Returns:
        The study, which can be planned, swept or tuned.

    Raises:
        InputError: The study does not exist, or it, `set` or `only` is invalid.
    """
    data = data or os.environ.get("HARNESS_DATA")
    _refresh_methods()
    source = loader.load_study(study, quick=quick, replace=set, only=only)
    return Study(source, Path(data) if data else None)


def list_plans(out: str | Path) -> list[StoredPlan]:
    """List the distinct plans that were swept into an output.

    Args:
        out: The output directory or s3:// URI of a sweep.

    Returns:
        The plans, the latest last. `load_report` takes the `id` of any of them.

    Raises:
        InputError: `out` holds no sweep.
    """
    output = Output(out)
    store = output.open_remote_store()
    with output.wrap_io_errors():
        store.read_manifest()  # raises if there is no sweep
        return store.list_plans()


def load_report(
    out: str | Path, *, write: bool = False, gain: float | None = None, plan: str | None = None
) -> Report:
    """Analyze the runs stored in an output.

    Args:
        out: The output directory or s3:// URI of a sweep.
        write: Also replace the PDF and CSV files in `out`.
        gain: The gain for which `seeds_needed` is computed. The default is the study's margin.
        plan: An id from `list_plans`, or a prefix of one. The default is the latest plan.

    Returns:
        The report of that plan.

    Raises:
        InputError: `out` has no such plan, or `write` would overwrite a user's file.
    """
    from harness.report_writer import describe_replacement, write_report
    from harness.results import load_results

    output = Output(out)
    if not write:
        results = load_results(output.open_store().select_plan(plan), gain)
        return Report.from_results(results, _get_display_path(out, output))
    with output.wrap_io_errors():
        output.open_remote_store().select_plan(plan)  # raises before a lock file is created
        # Locked before reading, so that older results cannot replace a sweep's final report.
        with output.acquire_report_lock():
            store = output.open_store().select_plan(plan)
            results = load_results(store, gain)
            plan_id, warn = store.read_manifest().summarize().id, _create_console().print
            notice = describe_replacement(output, store, plan_id)
            write_report(results, output, {"plan": plan_id}, warn)
    if notice:
        warn(notice)
    return Report.from_results(results, _get_display_path(out, output))


def merge(
    outs: Sequence[str | Path],
    *,
    out: str | Path,
    data: str | Path | None = None,
    keep_first: bool = False,
) -> Report:
    """Merge sweeps of one study that ran different seeds or `only` parts. Nothing is trained.

    Args:
        outs: The output directories or s3:// URIs of the sweeps, which are only read.
        out: The directory or s3:// URI for the merged store, report and MLflow database. A sweep
            that it already holds counts as the first input.
        data: The data directory, which is read only if the inputs have different cells. The
            default is HARNESS_DATA, or else the user data directory.
        keep_first: If two records of a run have different results, keep the earlier input's.

    Returns:
        The report of the merged runs.

    Raises:
        InputError: The inputs differ in study, data, precision or code version, or their records
            conflict; or `out` is an input, is locked, or has a user's file under a report's name.
    """
    from harness.merging.driver import run_merge

    _refresh_methods()
    output, data = Output(out), data or os.environ.get("HARNESS_DATA")
    results = run_merge(
        [outs] if isinstance(outs, str | Path) else list(outs),
        output,
        Path(data) if data else None,
        _create_console().print,
        keep_first=keep_first,
    )
    return Report.from_results(results, _get_display_path(out, output))


def compare(
    table: str | Path | pd.DataFrame,
    *,
    baseline: str,
    control: str | Sequence[str] = (),
    out: str | Path | None = None,
    metric: str | None = None,
    positive: str | None = None,
    lower_is_better: bool = False,
    margin: float | None = None,
    gain: float | None = None,
    alpha: float = 0.05,
    column: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoding: str = "utf-8",
    decimal_mark: str | None = None,
) -> Report:
    """Compare external systems with a baseline, using the statistics of a sweep.

    Args:
        table: A file or DataFrame with the columns system, seed and score, or system, seed,
            example, label and prediction. Or a directory of lm-evaluation-harness logs.
        baseline: The system that the others are compared with.
        control: Systems that are controls, each as CONTROL, for every other system, or as
            SYSTEM=CONTROL. An optional column `draw` names each control run's permutation.
        out: The directory or s3:// URI for the report. By default no files are written.
        metric: The metric that scores predictions, such as `accuracy` or `f1`.
        positive: The positive label of `f1`. The default is `1`.
        lower_is_better: Treat lower scores as better, as for a loss.
        margin: The equivalence margin, greater than 0. Smaller gains are negligible.
        gain: The gain for which `seeds_needed` is computed. The default is `margin`.
        alpha: The significance level, in (0, 0.5).
        column: Mappings of columns, each as NAME=HEADER.
        where: Row filters, each as COLUMN=V1,V2 or COLUMN!=V1,V2.
        ignore: Unused columns that are not to be checked.
        encoding: The encoding of a text file that is not Unicode.
        decimal_mark: `.` or `,`, for numbers such as 1,204 that are otherwise ambiguous.

    Returns:
        The report, with one comparison per task and non-baseline system.

    Raises:
        InputError: `table` or an option is invalid, or `out` holds a sweep or a user's file
            that would be overwritten.
    """
    from harness.analysis.metrics import METRICS
    from harness.comparison.analysis import analyze_table
    from harness.data.scores.options import InputOptions

    source = Path(table).expanduser() if isinstance(table, str | os.PathLike) else table
    output = Output(out) if out else None
    source_path = source if isinstance(source, Path) else None
    if output:
        check_compare_output(output, source_path)
    results = analyze_table(
        source,
        baseline,
        controls=[control] if isinstance(control, str) else control,
        metric=metric,
        positive=positive,
        lower_is_better=lower_is_better,
        margin=margin,
        target_gain=gain,
        alpha=alpha,
        input_options=InputOptions.parse(column, where, ignore, encoding, decimal_mark),
    )
    if not (out and output):
        return Report.from_results(results, None)

    from harness.report_writer import write_report

    origin = {
        "table": identify_table(source_path, output),
        "baseline": baseline,
        "metric": METRICS[metric].title if metric else "score",
        **{key: str(value) for key, value in (("column", column), ("where", where)) if value},
    }
    warn = _create_console().print
    with output.wrap_io_errors():
        previous = Ledger(output.files).origin
        write_report(results, output, origin, warn)
    if previous and previous != origin:
        description = ", ".join(f"{key} {value}" for key, value in previous.items())
        warn(f"This replaces another report in {output}: {description}.")
    return Report.from_results(results, _get_display_path(out, output))


def _refresh_methods() -> None:
    registry.refresh_registered_methods()
    get_all_axis_parsers.cache_clear()


def _get_display_path(out: str | Path, output: Output) -> Path | str:
    return str(output) if output.bucket else Path(out).expanduser()


def _create_console(quiet: bool = False) -> Console:
    """Create a console with markup disabled, because printed names are user input."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet)


def _build_confirmation(yes: bool | Callable[[], bool]) -> Callable[[float], None]:
    def confirm(seconds: float) -> None:
        if seconds > CONFIRMATION_THRESHOLD_SECONDS and not (yes() if callable(yes) else yes):
            raise InputError(
                "This will take over an hour. Pass --yes (in Python, yes=True) to run it, "
                "or --quick for its small version."
            )

    return confirm
