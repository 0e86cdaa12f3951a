"""The shape of a network, and the usual ones by name."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, PositiveInt, model_validator

from nc.storage.schema import Schema
from nc.text.vocabulary import EOS

Role = Literal["direct", "channel", "lm", "r2l"]
ROLES: tuple[Role, ...] = get_args(Role)
Preset = Literal["tiny", "small", "medium", "base", "big"]


class Architecture(Schema):
    width: PositiveInt
    heads: PositiveInt
    head_width: PositiveInt | None = None  # where it is not the width over the heads
    ffn: PositiveInt
    encoder_layers: int = Field(ge=0, le=200)  # none in a language model
    decoder_layers: int = Field(ge=1, le=200)
    encoder_ffn: PositiveInt | None = None  # where it differs from the decoder's
    pre_norm: bool = True
    final_norm: bool = True  # after the last block, if pre-norm
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: float = Field(1e-5, gt=0)
    biases: bool = True  # in the blocks' linear layers
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] = "relu"
    gated: bool = False  # whether a second projection multiplies the activation
    tied_output: bool = True
    tied_source: bool = False  # one table for both languages
    output_bias: bool = False
    scale_embeddings: bool = True
    sinusoids: Literal["fairseq", "marian"] = "fairseq"
    # With buckets, attention has T5's bias for each distance, and there are no sinusoids.
    relative_buckets: int = Field(0, ge=0, multiple_of=4)
    relative_reach: int = Field(128, ge=2, le=100_000)
    start_id: int = Field(EOS, ge=0)
    lead_in: int | None = Field(None, ge=0)  # a token that the decoder reads before `start_id`
    # The ids at which adaptive bands start. With none, the softmax is a full one.
    bands: tuple[PositiveInt, ...] = ()
    band_factor: float = Field(4, ge=1)
    tied_projections: bool = True

    @property
    def attention_width(self) -> int:
        return self.heads * self.head_width if self.head_width else self.width

    @property
    def can_turn_around(self) -> bool:
        """Whether one table is all that a translator has for each of its languages."""
        return self.tied_output and not (self.tied_source or self.output_bias or self.bands)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.attention_width % self.heads or self.width % 2 or self.width < 4:
            raise ValueError("width must be even, at least 4, and a multiple of heads")
        if self.relative_reach <= self.relative_buckets // 2:
            raise ValueError("relative_reach must be over half of relative_buckets")
        if list(self.bands) != sorted(set(self.bands)):
            raise ValueError("bands must rise")
        return self


#                       width  heads  ffn  translator layers  LM layers
_PRESETS: dict[Preset, tuple[int, int, int, int, int]] = {
    "tiny": (64, 2, 256, 2, 2),
    "small": (128, 4, 384, 3, 3),
    "medium": (256, 4, 1024, 4, 6),
    "base": (512, 8, 2048, 6, 8),
    "big": (1024, 16, 4096, 6, 12),
}


def architecture(preset: Preset, role: Role, vocabulary_size: int, **changes: Any) -> Architecture:
    """A preset with `changes`. A language model's bands start at 1/8 and 3/8 of its vocabulary."""
    width, heads, ffn, layers, lm_layers = _PRESETS[preset]
    shape: dict[str, Any] = {"width": width, "heads": heads, "ffn": ffn}
    if role == "lm":
        eighth = max(8, vocabulary_size // 64 * 8)
        shape |= {"encoder_layers": 0, "decoder_layers": lm_layers, "bands": (eighth, 3 * eighth)}
        shape["band_factor"] = 4 if width >= 512 else 2
    else:
        shape |= {"encoder_layers": layers, "decoder_layers": layers}
    parsed = Architecture.parse(shape | changes, "architecture")
    bands = tuple(start for start in parsed.bands if start < vocabulary_size)
    return parsed.model_copy(update={"bands": bands})
