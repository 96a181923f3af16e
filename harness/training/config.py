"""Training hyperparameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from harness.config import Settings, setting
from harness.models.config import Precision, get_encoder_family
from harness.training.batching import count_batches


@dataclass(frozen=True)
class TrainingSettings(Settings):
    name: ClassVar[str] = "training"
    version: ClassVar[int] = 1
    fingerprint_defaults: ClassVar[Mapping[str, Any]] = {"weight_decay": 0.0, "warmup_ratio": 0.0}

    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: float = setting(0.008, gt=0, le=100)
    vector_learning_rate: float = setting(0.1, gt=0, le=100)
    """The word vectors' learning rate. They use Adagrad if `optimiser` is `adam`, else SGD."""
    schedule: Literal["linear", "constant"] = "linear"
    batch_size: int = setting(32, ge=1, le=65536)
    epochs: int = setting(5, ge=1, le=10000)
    min_epoch_steps: int = setting(50, ge=1, le=1_000_000)
    """A small training set is repeated until an epoch has this many steps."""
    validate_every: int = setting(500, ge=1)
    """A longer epoch is cut into equal rounds of at most this many steps."""
    patience: int | Literal["none"] = setting(2, ge=1, le=10000)
    clip: float = setting(5.0, gt=0, le=1e9)
    dev_size: int | Literal["full"] = setting("full", ge=1)
    precision: Precision = "float32"
    weight_decay: float = setting(0.0, ge=0, le=10)
    """Decoupled weight decay. Biases, normalization gains and word vectors do not decay."""
    warmup_ratio: float = setting(0.0, ge=0, lt=1)
    """The fraction of all steps, rounded up, over which the learning rates rise from zero."""

    @classmethod
    def get_defaults(cls, cell: Mapping[str, Any]) -> dict[str, Any]:
        return get_encoder_family(cell["encoder"]).get_training_defaults(cell)

    def count_rounds(self, examples: int) -> int:
        """Return the number of validations per epoch, for `examples` training examples."""
        return math.ceil(self.count_epoch_steps(examples) / self.validate_every)

    def count_passes(self, examples: int) -> int:
        """Return the number of passes per epoch over `examples` training examples."""
        return math.ceil(self.min_epoch_steps / count_batches(examples, self.batch_size))

    def count_epoch_steps(self, examples: int) -> int:
        """Return the number of optimizer steps per epoch, for `examples` training examples."""
        return self.count_passes(examples) * count_batches(examples, self.batch_size)
