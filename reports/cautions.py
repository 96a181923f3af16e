"""Warnings on the validity of the results, shown after the answer."""

from collections.abc import Iterator

from harness.reports.allocation_notes import describe_unfinished_allocation
from harness.reports.formatting import FormattedResults, format_count, join_words
from harness.reports.published import TASKS
from harness.reports.tables import build_views_table


def build_cautions(report: FormattedResults) -> list[str]:
    """Return one message for each condition that limits the validity of `report`."""
    results, messages = report.results, []
    statuses, runs = results.status_counts, results.runs
    if report.metadata.simulation is not None:
        messages.append(
            "The data is simulated: the language, its labels and its readers. "
            "These results check the harness, and say nothing about human gaze."
        )
    if statuses["failed"] or statuses["missing"]:
        predicates = {
            "failed": "failed",
            "missing": "is missing" if statuses["missing"] == 1 else "are missing",
        }
        counts = join_words(
            f"{statuses[name]:,} {text}" for name, text in predicates.items() if statuses[name]
        )
        messages.append(
            f"These results are partial: of {format_count(report.run_count, 'run')}, {counts}. "
            "Each contrast uses its complete seeds."
        )
    messages += describe_unfinished_allocation(report)
    if statuses["failed"]:
        messages.append(
            f"The commonest error: {runs['error'][runs['status'] == 'failed'].mode().iloc[0][:200]}"
        )
    if degenerate_count := int(runs["degenerate"].sum()):
        messages.append(
            f"{format_count(degenerate_count, 'run')} ended degenerate, as with a constant "
            "prediction. Degenerate runs stay in the data, widen the CIs of similar contrasts, and "
            "decide no main effect."
        )
    min_seeds = report.metadata.min_seeds
    seed_counts = report.contrasts["seeds"]
    if low_seed_count := int((seed_counts < min_seeds).sum()):
        messages.append(
            f"No verdict is given for {format_count(low_seed_count, 'contrast')} with under "
            f"{min_seeds} seeds."
        )
    has_no_variance = (seed_counts >= min_seeds) & (report.contrasts["se"] == 0)
    if constant_count := int(has_no_variance.sum()):
        messages.append(
            f"No verdict is given for {format_count(constant_count, 'contrast')} whose gain has "
            "zero variance, as when both sides make the same predictions."
        )
    pools = results.effects[results.effects["kind"].isin(["view", "main effect"])]
    if incomplete_count := int((~pools["is_whole"] | (pools["seeds"] == 0)).sum()):
        messages.append(
            f"No test is made of {format_count(incomplete_count, 'pooled effect')} whose settings "
            "lack seeds in common."
        )
    build_specific = _build_study_cautions if results.is_study else _build_table_cautions
    return [*messages, *build_specific(report)]


def _build_study_cautions(report: FormattedResults) -> Iterator[str]:
    metadata, faults = report.metadata, report.results.runs["known_faults"]
    if metadata.known_faults:
        causes = (
            f"{description} ({format_count(faults.str.contains(name).sum(), 'run')})"
            for name, description in metadata.known_faults.items()
        )
        yield (
            f"Do not publish these results: {format_count((faults != '').sum(), 'run')} came "
            f"from a version with known faults. In those, {'; '.join(causes)}. The column "
            "known_faults of runs.csv names the runs, and a new sweep of the study replaces them."
        )
    if metadata.model_seed is not None:
        yield (
            f"Results are conditional on model seed {metadata.model_seed}: where a seed draws "
            "examples, it does not change the initial weights."
        )
    cells = report.results.cells
    for model in ("generator", "predictor"):
        if f"{model}_seed" in cells and set(cells[f"{model}_seed"].dropna()) - {"rotate"}:
            yield (f"All of an arm's seeds share one {model}, whose sampling error the tests omit.")
    if "surprisal_r2" in cells:
        is_useless = cells["surprisal_r2"] <= cells["surface_r2"]
        names = cells["corpus"][is_useless].unique()
        if corpora := join_words(metadata.get_display_name("corpus", name) for name in names):
            yield (
                f"Surprisal explains no gaze beyond word length and frequency in {corpora}, so its "
                "language model may not suit that language."
            )
    if metadata.only:
        yield (
            f"The study is filtered by {' and '.join(metadata.only)}, and its p-values are "
            "corrected for the whole study."
        )
    if metadata.searched_axes:
        yield (
            "Each arm has the hyperparameters that one search chose for it, and another search "
            "could choose others."
        )
    if metadata.replaced:
        options = ", ".join(metadata.replaced)[:200]
        yield (
            f"The study was changed by --set {options}. The p-values are corrected for the "
            "changed study only."
        )
    views = build_views_table(report.results)
    if constant_count := views["near_constant"].sum():
        yield (
            f"In {constant_count:,} of {format_count(len(views), 'arm')} with word-level gaze, "
            "nine in ten covered words have the same value, which can teach a model little."
        )
    if report.results.runs["machine"].nunique() > 1:
        yield "The runs were trained with different software or hardware, listed under Provenance."
    if mixed_seeds := _list_mixed_machine_seeds(report):
        yield (
            f"In {format_count(len(mixed_seeds), 'seed')} ({', '.join(mixed_seeds)[:200]}), an arm "
            "and its reference were trained with different software or hardware. Their difference "
            "includes any effect of that."
        )
    for name, corpus in metadata.corpora.items():
        if corpus.caveat:
            title = metadata.get_display_name("corpus", name)
            yield f"{title} differs from the published corpus: it has {corpus.caveat}."
    caveat_titles = {
        name: metadata.get_display_name("task", name, task.title)
        for name, task in metadata.tasks.items()
        if task.caveat
    }
    if custom_titles := [title for name, title in caveat_titles.items() if name not in TASKS]:
        yield (
            f"‡ Examples were dropped, changed or repeated in {', '.join(custom_titles)}. They "
            "are counted under Provenance."
        )
    if unofficial_titles := [title for name, title in caveat_titles.items() if name in TASKS]:
        yield (
            f"‡ Not the official splits: {', '.join(unofficial_titles)}. Their sizes are under "
            "Provenance."
        )


def _list_mixed_machine_seeds(report: FormattedResults) -> list[str]:
    """Return the seeds in which the runs of one baseline and its arms have several machines."""
    runs = report.results.runs
    baselines = runs["cell"].map(report.results.cells["baseline"])
    is_mixed = runs.groupby([baselines, "seed"])["machine"].transform("nunique") > 1
    return list(map(str, runs["seed"][is_mixed].unique()))


def _build_table_cautions(report: FormattedResults) -> Iterator[str]:
    yield from report.metadata.cautions
    if not report.table.per_example:
        yield (
            "With one score for each seed, the test covers seeds alone, and holds for this test "
            "set only."
        )
    if report.table.lower_is_better:
        yield "Lower scores are better, so a gain is the baseline's score minus the system's."
