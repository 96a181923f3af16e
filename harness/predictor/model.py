"""The gaze predictor: a linear model of surface features, plus an encoder for what that leaves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from harness.data.text import Text, compute_segment_positions
from harness.gaze.views import TokenView
from harness.models.base import Batch
from harness.models.gaze_loss import compute_gaze_loss, convert_to_rows
from harness.models.model import ExtraInput, Model, TokenizedText
from harness.models.rng import TrainingRng
from harness.predictor.config import FOLD_COUNT, PredictorSettings
from harness.predictor.features import SurfaceFeatures
from harness.training.loop import compute_outputs
from harness.training.rng import RngStreams

MAX_PART_WORDS = 100
SURFACE_L2_PENALTY, SURFACE_ITERATIONS = 1.0, 50


class _SurfaceInput(ExtraInput):
    def __init__(self, surface: SurfaceFeatures) -> None:
        super().__init__()
        self._surface, self.width = surface, surface.width

    def features(self, text: Text) -> Tensor:
        return torch.from_numpy(self._surface.compute(text))

    def forward(self, features: Tensor) -> Tensor:
        return features


class GazePredictor(nn.Module):
    """Predicts the rows of a token view for any text.

    Args:
        settings: The predictor's settings.
        view: Gives the vocabulary, the word frequencies and the layout. Its rows are not read.
        inputs: The encoder's prepared data by role.
        seed: Fixes the initial weights and the validation sentences.
        device: Where the model is built.
    """

    def __init__(
        self,
        settings: PredictorSettings,
        view: TokenView,
        inputs: Mapping[str, Any],
        seed: int,
        device: str,
    ) -> None:
        super().__init__()
        self.layout, self._corpus = view.layout, view.text
        is_validation = np.arange(len(view.text)) % FOLD_COUNT == seed % FOLD_COUNT
        self.training_sentences = np.flatnonzero(~is_validation)
        self.validation_sentences = np.flatnonzero(is_validation)
        generator = torch.Generator().manual_seed(RngStreams(("predictor", seed)).seed("weights"))
        training_text = view.text.select(self.training_sentences)
        encoder = settings.encoder_settings.build(training_text, inputs, None, generator, device)
        if encoder.is_pretrained:  # the corpus has few of the subwords, and the rest would lag
            cast(Any, encoder).stock.get_input_embeddings().requires_grad_(False)
        self.model = Model(encoder, "tagging", self.layout.output_width, generator).to(device)
        nn.init.zeros_(self.model.tagger.weight)
        self._surface = SurfaceFeatures(view.text)
        self.model.add_input(_SurfaceInput(self._surface), generator)
        shape = self._surface.width + 1, self.layout.output_width
        self.surface_weights = nn.Buffer(torch.zeros(shape, device=device))
        """The last row is the bias."""

    def tokenize_corpus(self, sentences: np.ndarray) -> TokenizedText:
        """Tokenize the corpus's `sentences`, whose words do not count in their own frequency."""
        text = self._corpus.select(sentences)
        features = torch.from_numpy(self._surface.compute(text, is_counted=True))
        return replace(self.model.tokenize(text), features=features.to(self.surface_weights.device))

    def fit_surface_weights(self, features: Tensor, targets: Tensor) -> None:
        """Fit the linear part alone to `targets` [words, layout.width]. It is fixed afterwards."""
        weights = torch.zeros_like(self.surface_weights, requires_grad=True)
        optimizer = torch.optim.LBFGS(
            [weights], max_iter=SURFACE_ITERATIONS, line_search_fn="strong_wolfe"
        )

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            loss = compute_gaze_loss(_apply_linear(weights, features), targets, self.layout)
            loss = (loss + SURFACE_L2_PENALTY * weights.square().sum() / 2) / len(targets)
            loss.backward()
            return loss

        optimizer.step(compute_loss)
        self.surface_weights.copy_(weights.detach())

    def forward(self, tokenized: TokenizedText, batch: Batch, rng: TrainingRng | None) -> Tensor:
        """Return the logits or values of the words of `batch`, [words, layout.output_width]."""
        assert tokenized.features is not None
        linear = _apply_linear(self.surface_weights, tokenized.features[batch.words])
        return linear + self.model(tokenized, batch, rng)

    def compute_loss(self, tokenized: TokenizedText, rows: np.ndarray) -> float:
        """Return the mean loss, in nats, of the words of `tokenized` on their view `rows`."""
        outputs = self._compute_outputs(tokenized)
        targets = torch.tensor(self.layout.normalize(rows), device=outputs.device)
        return float(compute_gaze_loss(outputs, targets, self.layout)) / len(rows)

    def predict(self, text: Text) -> np.ndarray:
        """Return [words, layout.output_width]: each measure's value, or its bins' probabilities."""
        # A transformer would truncate a very long sentence, so the encoder reads it in parts.
        is_start = compute_segment_positions(text.lengths) % MAX_PART_WORDS == 0
        lengths = np.diff(np.flatnonzero(is_start), append=len(is_start))
        parts = replace(text, lengths=lengths, parts=1)
        batcher = self.model.encoder.tokenize(parts)
        features = torch.from_numpy(self._surface.compute(text)).to(self.surface_weights.device)
        outputs = self._compute_outputs(TokenizedText(parts, batcher, features))
        if not self.layout.is_continuous:
            outputs = convert_to_rows(outputs, self.layout)
        return outputs.cpu().numpy()

    def get_weights(self) -> dict[str, Tensor]:
        """Return a copy, on the CPU, of the tensors that training changes."""
        trained = [(name, value) for name, value in self.named_parameters() if value.requires_grad]
        tensors: list[tuple[str, Tensor]] = [*trained, ("surface_weights", self.surface_weights)]
        return {name: value.detach().cpu().clone() for name, value in tensors}

    def load_weights(self, weights: Mapping[str, Tensor | np.ndarray]) -> None:
        """Restore a result of `get_weights`."""
        tensors = {name: torch.asarray(value, copy=True) for name, value in weights.items()}
        self.load_state_dict(self.state_dict() | tensors)

    def _compute_outputs(self, tokenized: TokenizedText) -> Tensor:
        return compute_outputs(
            self.model, tokenized, "float32", lambda batch: self(tokenized, batch, None)
        )


def _apply_linear(weights: Tensor, features: Tensor) -> Tensor:
    return torch.addmm(weights[-1], features, weights[:-1])
