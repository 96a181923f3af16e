"""The Method section's description of the encoders, the methods and their controls."""

from collections.abc import Callable, Iterator

import pandas as pd

from harness.reports.document import cite_source
from harness.reports.formatting import FormattedResults, join_words
from harness.reports.method.phrases import (
    format_model,
    format_models,
    format_name,
    uses_generator,
)
from harness.reports.names import list_values

KLERKE = cite_source("klerke-plank-2019-glance")
CONTROLS = {
    "permuted": "shuffles the gaze values among words",
    "surface": "reassigns the gaze values in the order that word length and frequency predict",
    "surprisal": "reassigns the gaze values in the order that the regression predicts",
    "permuted_residual": "shuffles the residuals among words",
}
SCANPATH_CONTROLS = {
    "permuted": "shuffles each scanpath's fixations",
    "surface": "draws jumps from the corpus's histogram, regardless of the words",
    "random": "visits all tokens in random order",
    "linear": "fixates each word once, from left to right",
    "untrained": "uses a generator that was not trained on gaze",
}


def describe_encoders(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the architectures of `report`'s encoders."""
    cells = report.results.cells
    is_bilstm = cells["encoder"] == "bilstm"
    if is_bilstm.any():
        yield from _describe_bilstm(report, cells[is_bilstm])
    if not is_bilstm.all():
        yield from _describe_transformers(report, cells[~is_bilstm])


def _describe_bilstm(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    name = report.metadata.get_display_name("encoder", "bilstm")
    yield (
        f"The encoder {name} is a bidirectional LSTM "
        f"{cite_source('hochreiter-schmidhuber-1997-long')} over word vectors and the final states "
        f"of a character BiLSTM, after {cite_source('plank-etal-2016-multilingual', 'citet')}."
    )
    sources = dict.fromkeys(
        f"GloVe {cite_source('pennington-etal-2014-glove')}"
        if "glove.6B" in path
        else "zeros"
        if path.lower() == "none"
        else format_name(report, "vectors", path)
        for path in list_values(cells, "vectors")
    )
    yield f"The word vectors are initialized with {join_words(sources, 'or')}."
    if any(list_values(cells, "noise")):
        yield "In training, Gaussian noise is added to the input and before each softmax."
    if _has_default_pooling(report, cells):
        scope = "Without attention, a" if "attention" in list_values(cells, "pooling") else "A"
        yield f"{scope} sentence is represented by the mean of its word states."


def _describe_transformers(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    yield f"We fine-tune {format_models(report, cells, 'encoder')}, with a new task head."
    if decoders := report.metadata.decoders:
        names = (format_name(report, "encoder", name) for name in decoders)
        yield (
            f"In a decoder ({join_words(names)}), attention is causal, and the last token of a "
            "word or sentence represents it."
        )
    if "lora" in (adapters := list_values(cells, "adapter")):
        scope = "With the adapter, the" if len(adapters) > 1 else "The"
        yield (
            f"{scope} pretrained weights are frozen, and low-rank updates of them are trained by "
            f"LoRA {cite_source('hu-etal-2022-lora')}."
        )


def _has_default_pooling(report: FormattedResults, cells: pd.DataFrame) -> bool:
    """Return whether a sentence task of `cells` pools in its encoder's own way."""
    is_sentence = cells["task"].map(lambda task: report.metadata.tasks[task].kind != "tagging")
    return bool((is_sentence & (cells.get("pooling") != "attention")).any())


def describe_methods(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the baseline and on each method of `report`."""
    cells = report.results.cells
    yield "The baseline is the model trained on the task alone."
    for method in list_values(cells[cells["method"] != "none"], "method"):
        title = f"The method {report.metadata.get_display_name('method', method)}"
        if method in _METHOD_DESCRIBERS:
            first, *rest = _METHOD_DESCRIBERS[method](report, cells[cells["method"] == method])
            yield from (f"{title} {first}", *rest)
        else:
            yield f"{title} is a plug-in."
    if list_values(cells, "corpus"):
        yield "No arm needs eye movements at test time."


def _describe_auxiliary(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    targets = list_values(cells, "target") or ["bins"]
    losses = {"bins": "bin, by cross-entropy", "continuous": "value, by squared error"}
    yield (
        f"{KLERKE} adds a head that predicts each gaze word's "
        f"{', or its '.join(losses[target] for target in targets)}. Its loss, on batches of the "
        "gaze corpus, is weighted by λ and added to the task's."
    )


def _describe_lexicon(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    yield (
        f"{KLERKE} aggregates gaze over all occurrences of a word type, and gives the encoder a "
        "trained embedding of the result as an additional input for each word."
    )
    if (cells["encoder"] != "bilstm").any():
        yield "In a transformer, its zero-initialized projection is added to the input embeddings."


def _describe_predicted(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    predictors = (
        "a BiLSTM over words and characters"
        if name == "bilstm"
        else format_model(report, "predictor_encoder", name)
        for name in list_values(cells, "predictor_encoder")
    )
    yield (
        f"first trains {join_words(predictors, 'or')} to predict the gaze of each word in the "
        f"corpus's training texts, as in {cite_source('hollenstein-etal-2021-cmcl', 'citet')}. An "
        "embedding of its predictions for the task's words is an additional input to the encoder."
    )
    yield (
        "The predictor adds a linear model of surface features, such as word length and frequency, "
        "and is stopped early on a tenth of the training sentences."
    )
    if (cells["signal"] != "gaze").any():
        yield "Each other signal has predictors of its own, trained on that signal."


def _describe_attention(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    yield (
        f"{cite_source('barrett-etal-2018-sequence')} pools a sentence by a learned attention over "
        "its words. On batches of the gaze corpus, the unnormalized attention weights are also "
        "trained to match each word's gaze value, scaled from 0 to 1, by half the squared error "
        "over the targets' variance, weighted by λ. Its baseline has the same pooling without that "
        "loss."
    )
    if any("skip" in measure.split("+") for measure in list_values(cells, "measure")):
        yield "The skipping rate is negated, so that attention follows the fixated words."


def _describe_scanpath(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    yield (
        f"{cite_source('deng-etal-2024-fine')} solves the task a second time in training, from the "
        "encoder's states in the order of a simulated reader's fixations, and adds that loss with "
        "the weight λ."
    )
    readers = dict.fromkeys(
        "a GRU" if placement == "last" else "the encoder's remaining layers"
        for placement in list_values(cells, "placement")
    )
    yield f"The reordered states are read by {' or by '.join(readers)}."
    generated = cells[uses_generator(cells)]
    if generated.empty:
        return
    yield (
        f"Scanpaths come from a generator with the architecture of Eyettention "
        f"{cite_source('deng-etal-2023-eyettention')}, which is trained on the gaze corpus and "
        f"reads words through a frozen {format_models(report, generated, 'generator_encoder')}."
    )
    if any(list_values(generated, "generator_cues")):
        yield "With cues, its decoder also sees the last jump and the nearby word lengths."
    modes = (
        "tuned on the task's loss by straight-through Gumbel sampling" if mode == "tuned" else mode
        for mode in list_values(generated, "generator")
    )
    yield f"The generator is then {', or '.join(modes)}."


def _describe_eda(report: FormattedResults, cells: pd.DataFrame) -> Iterator[str]:
    yield (
        f"{cite_source('wei-zou-2019-eda')} uses no gaze. It adds copies of the training examples "
        "in which a tenth of the words are replaced by synonyms from WordNet "
        f"{cite_source('miller-1994-wordnet')}, inserted, swapped or deleted."
    )


_METHOD_DESCRIBERS: dict[str, Callable[[FormattedResults, pd.DataFrame], Iterator[str]]] = {
    "auxiliary": _describe_auxiliary,
    "lexicon": _describe_lexicon,
    "predicted": _describe_predicted,
    "attention": _describe_attention,
    "scanpath": _describe_scanpath,
    "eda": _describe_eda,
}
"""Each yields sentences, of which the first lacks its subject."""


def describe_controls(report: FormattedResults) -> Iterator[str]:
    """Yield sentences on the controls and planted controls of `report`."""
    cells, get_name = report.results.cells, report.metadata.get_display_name
    is_scanpath = cells["method"] == "scanpath"
    sentences = []
    for rows, definitions, scope in (
        (cells[~is_scanpath], CONTROLS, "The"),
        (cells[is_scanpath], SCANPATH_CONTROLS, "For scanpaths, the"),
    ):
        for signal in (name for name in list_values(rows, "signal") if name in definitions):
            sentence = f"{scope} control {get_name('signal', signal)} {definitions[signal]}"
            if signal == "permuted" and "lexicon" in list_values(rows, "method"):
                sentence += " (in a lexicon, among types of similar frequency)"
            sentences.append(f"{sentence}.")
    yield from _describe_surprisal(report)
    if sentences:
        yield "A control has its arm's architecture, text and tuning, and replaces only the gaze."
        yield from sentences
    if "planted" in list_values(cells, "signal"):
        yield (
            "A planted control tests whether the design can detect a gain. It gives a fraction of "
            "the corpus's words (its strength) a bin that encodes their labels in the task's whole "
            "training set, and the other words a random bin."
        )


def _describe_surprisal(report: FormattedResults) -> Iterator[str]:
    cells = report.results.cells
    sources = [
        "as the corpus gives it"
        if name == "corpus"
        else f"under {format_model(report, 'surprisal_model', name)}, summed over its tokens"
        for name in list_values(cells, "surprisal_model")
    ]
    if sources:
        yield (
            "To separate gaze from what the text predicts, we regress it on a quadratic in each "
            f"word's log length, log frequencies and surprisal {', or '.join(sources)}; compare "
            f"{cite_source('opedal-etal-2024-role', 'citet')}."
        )
    if "residual" in list_values(cells, "signal"):
        name = report.metadata.get_display_name("signal", "residual")
        yield f"An arm with the signal {name} uses the residuals in place of gaze."
