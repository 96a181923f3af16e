"""The Method section's description of the design and of the hypothesis tests."""

from collections.abc import Iterator

from harness.analysis.allocation import count_first_seeds
from harness.analysis.comparisons import PRIMARY
from harness.analysis.nulls import UNINFORMATIVE, list_uninformative_reasons
from harness.analysis.results import NOT_TESTED
from harness.reports.document import cite_source
from harness.reports.formatting import FormattedResults, format_count, join_words


def describe_design(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the seeds of `report`, and on how its runs are paired."""
    metadata, seeds = report.metadata, format_count(len(report.metadata.seeds), "seed")
    if not report.results.is_study:
        if metadata.min_seeds == 1:
            yield "Each system has one run, so the results hold for these trained models only."
        else:
            yield f"Runs are paired by seed, over {seeds}."
        return
    yield (
        f"The study has {seeds}. Within a seed, an arm and its references share the training "
        "examples, the initial weights, the batch order and the noise."
    )
    if report.results.runs["status"].isin(["missing", "failed"]).any():
        yield "Some runs are missing or failed, so a contrast uses the seeds that both sides have."
    if metadata.model_seed is not None:
        yield "Where seeds draw the examples, they vary only those: the other three are fixed."
    if metadata.is_staged:
        yield (
            f"Seeds are allocated in stages, by development scores alone. Primary contrasts and "
            f"baselines get every seed. Another arm gets {count_first_seeds(len(metadata.seeds))}, "
            "and more only if they may change its verdict. Its controls are run only if it may "
            "beat the baseline."
        )


def describe_variance(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the estimate of a gain and of its variance."""
    results, metadata = report.results, report.metadata
    has_examples = results.is_study or report.table.per_example
    has_draws = results.runs["draw"].notna().any()
    if metadata.min_seeds == 1:
        yield (
            "A gain is the difference in test score from a reference. Its variance is estimated by "
            f"a jackknife over test units, for a two-sided t test and a {report.confidence} CI."
        )
        return
    yield "A gain is the mean over seeds of the paired difference in test score from a reference."
    if has_examples:
        yield (
            "We treat seeds and test examples as crossed random effects "
            f"{cite_source('obuchowski-rockette-1995-hypothesis')}. The gain's variance is the "
            "variance of the differences divided by the number of seeds, plus the mean covariance "
            "between two seeds' differences, which is estimated by a jackknife over test units and "
            f"truncated at zero {cite_source('hillis-2007-comparison')}. A test unit is a document "
            "or premise where the data names one, and otherwise an example."
        )
    else:
        yield "Its variance covers the seeds only, so the results hold for this test set."
    if any(task.metric == "spearman" for task in metadata.tasks.values()):
        yield "For Spearman correlation, the jackknife leaves out groups of units."
    if has_draws:
        yield (
            "Against a control that permutes or reassigns the gaze values, the variance between "
            "permutations is added, and it and the seed variance are shrunk towards those of "
            f"similar contrasts by empirical Bayes {cite_source('smyth-2004-linear')}."
        )
    yield (
        "If similar contrasts show skew, an outlier or a degenerate run, their mean seed variance "
        "is a lower bound for each one's own."
    )
    if has_examples or has_draws:
        yield (
            f"Two-sided p-values and {report.confidence} CIs use the variance-weighted mean of the "
            f"components' t quantiles {cite_source('cochran-cox-1957-experimental')}."
        )
    else:
        yield f"Two-sided p-values and {report.confidence} CIs use the t distribution."


def describe_verdicts(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the multiple-testing correction, the verdicts and the pooled effects."""
    results, metadata = report.results, report.metadata
    scope = "task, encoder, training set size" if results.is_study else "task"
    holm = f"Holm's method {cite_source('holm-1979-simple')}"
    family = f"the contrasts that share a {scope} and reference"
    if metadata.primary_effects or (results.comparisons["family"] == PRIMARY).any():
        family = f"the primary hypotheses, and separately among {family.replace('the', 'other', 1)}"
    yield f"{holm} controls the family-wise error rate at {metadata.alpha:g} among {family}."
    if (results.comparisons["arms"].map(len) > 1).any():
        yield "Averages over tasks form separate families."
    if results.comparisons["is_synthetic"].any():
        yield "Planted controls that are not primary form separate families."
    yield (
        f"A gain is significant if its Holm-adjusted p is below {metadata.alpha:g}. CIs are not "
        "adjusted."
    )
    if report.margins:
        yield (
            f"A gain that is not significant is called equivalent if two one-sided tests "
            f"{cite_source('schuirmann-1987-comparison')}, adjusted in the same way, place it "
            f"within the equivalence margin ({report.margins}), and otherwise undecided."
        )
    else:
        yield "Any other gain is undecided."
    if metadata.min_seeds > 1:
        yield f"A verdict needs at least {metadata.min_seeds} seeds."
    if results.is_study and results.comparisons["is_control"].any():
        yield "We say that gaze helps only if an arm beats the baseline and each of its controls."
    yield (
        "The minimum detectable effect (MDE) is the true gain that the test detects with 80% "
        "power, at the significance level divided by the size of the family."
    )
    if reasons := _list_uninformative_reasons(report):
        yield f"A null result is called uninformative where {join_words(reasons, 'or')}."
    if results.comparisons["degenerate"].any():
        yield "Degenerate runs, with a constant prediction or a non-finite loss, are not dropped."
    tested = results.effects[results.effects["family"] != NOT_TESTED]
    if len(tested):
        yield (
            "A pooled effect averages the paired differences within each seed, with equal weight "
            "for each task, and is tested in the same way. Pooled effects that are not primary "
            "form separate families."
        )
    if (tested["kind"] == "main effect").any() and results.comparisons["degenerate"].any():
        yield "A main effect must be significant both with and without the degenerate runs."


def _list_uninformative_reasons(report: FormattedResults) -> list[str]:
    notes = report.results.comparisons["null_result"].unique()
    uninformative = (note for note in notes if note.startswith(UNINFORMATIVE))
    return list(
        dict.fromkeys(
            reason for note in uninformative for reason in list_uninformative_reasons(note)
        )
    )
