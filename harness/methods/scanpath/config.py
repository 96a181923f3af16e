"""The scanpath method's settings, which its branch and its path samplers read."""

from dataclasses import dataclass, field, fields
from typing import Literal

from harness.config import setting
from harness.gaze.readers import parse_readers
from harness.gaze.requests import ALL_READERS
from harness.models.config import DEFAULT_PRETRAINED_ENCODER
from harness.scanpath.config import GeneratorSettings


@dataclass(frozen=True)
class ScanpathSettings(GeneratorSettings):
    corpus: str = "auto"
    signal: Literal["gaze", "permuted", "random", "linear", "surface", "untrained"] = "gaze"
    lambda_: float = setting(1.0, ge=0, le=1e6)
    placement: int | Literal["last", "embeddings"] = setting("last", ge=1)
    """The layer after which states are reordered. After the last, a GRU reads them."""
    position_embeddings: bool = False
    generator: Literal["tuned", "frozen"] = "tuned"
    generator_encoder: str = DEFAULT_PRETRAINED_ENCODER
    generator_seed: int | Literal["rotate"] = setting("rotate", ge=0)
    """`rotate` cycles through several generators, so that no single seed determines the effect."""
    trim_start: bool = True
    readers: str = field(default=ALL_READERS, metadata={"parse": parse_readers})
    """A count is drawn once for each rotated generator, and likewise for the controls."""

    @property
    def generator_settings(self) -> GeneratorSettings:
        return GeneratorSettings(
            **{item.name: getattr(self, item.name) for item in fields(GeneratorSettings)}
        )

    def resolve_layer(self, depth: int) -> int:
        """Return the layer of `placement` in an encoder of `depth` layers."""
        if isinstance(self.placement, int):
            return self.placement
        return depth if self.placement == "last" else 0
