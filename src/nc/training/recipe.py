"""A training recipe: the data, the models to train, and their settings."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from nc.corpus.filtering import Preparation
from nc.corpus.sources import Data
from nc.errors import Error
from nc.models.config import ROLES, Architecture, Preset, Role, architecture
from nc.recipes import recipe_file
from nc.storage.schema import Schema, read_toml
from nc.training.augmenting import RATES, Kind

FINE_TUNED = "-fine-tuned"  # ends the name of a translator's run on back-translations


class Training(Schema):
    """How one model is trained. docs/training.md explains each key."""

    role: Role = "direct"
    preset: Preset = "small"
    architecture: dict[str, Any] = {}  # changes to the preset  # noqa: RUF012
    steps: PositiveInt = 10_000
    minutes: float | None = Field(None, gt=0)  # the schedule then ends by the clock
    batch_tokens: int = Field(2000, ge=2)
    accumulate: PositiveInt = 1
    learning_rate: float = Field(3e-3, gt=0)
    warmup: int = Field(500, ge=0)
    schedule: Literal["linear", "inverse_sqrt"] = "linear"
    dropout: float = Field(0.1, ge=0, lt=1)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    consistency: float = Field(0.0, ge=0)
    rank: int = Field(0, ge=0, le=1024)  # of the updates that are trained in place of the weights
    weight_decay: float = Field(0.01, ge=0)
    clip_norm: float = Field(1.0, gt=0)
    prefix_share: float = Field(0.0, ge=0, le=1)
    augment: bool | dict[Kind, Annotated[float, Field(ge=0, le=1)]] = (
        True  # or changes to the rates
    )
    average_steps: PositiveInt = 500
    validate_every: PositiveInt = 500
    patience: PositiveInt = 10
    save_minutes: float = Field(2.0, ge=0)
    seed: int = Field(1, ge=0, lt=1 << 32)
    store: Literal["float32", "float16"] = "float32"

    @model_validator(mode="after")
    def _architecture_is_valid(self) -> Self:
        shape = self.shape(1 << 30)
        if (shape.encoder_layers == 0) != (self.role == "lm"):
            raise ValueError("a language model has no encoder layers, and the others need some")
        if shape.bands and self.label_smoothing:
            raise ValueError("an adaptive softmax takes no label smoothing")
        if sum((self.rates or {}).values()) > 1:
            raise ValueError("the shares of batches in augment add up to more than 1")
        return self

    @property
    def rates(self) -> dict[Kind, float] | None:
        """Of each kind of augmentation, or None if there is to be none at all."""
        if isinstance(self.augment, dict):
            return RATES | self.augment
        return RATES if self.augment else None

    def shape(self, vocabulary_size: int) -> Architecture:
        return architecture(self.preset, self.role, vocabulary_size, **self.architecture)

    def learning_rate_at(self, step: int, steps: int) -> float:
        """For steps counted from 1. In a short run, the warm-up takes a quarter at most."""
        warmup = max(1, min(self.warmup, steps // 4))
        if step <= warmup:
            return self.learning_rate * step / warmup
        if self.schedule == "inverse_sqrt":
            return self.learning_rate * (warmup / step) ** 0.5
        return self.learning_rate * (steps + 1 - step) / (steps + 1 - warmup)


class Recipe(Schema):
    data: Data = Data()
    prepare: Preparation = Preparation()
    back_translation: bool = True
    training: dict[str, Any] = {}  # for every model  # noqa: RUF012
    models: dict[str, dict[str, Any]] = {"direct": {}, "channel": {}, "lm": {}}  # noqa: RUF012

    @classmethod
    def read(cls, path: Path | None) -> "Recipe":
        if path is None:
            return cls()
        path = recipe_file(path)
        recipe = cls.parse(read_toml(path), path)
        for name in recipe.models:
            try:
                Training.parse(recipe.given(name))
            except Error as error:
                raise Error(f"{path}, model {name}: {error}") from None
        return recipe

    def given(self, name: str) -> dict[str, Any]:
        """What the recipe says about a model. `direct-2` is a direct model with seed 2."""
        if name.endswith(FINE_TUNED):
            shared = self.models.get(f"direct{FINE_TUNED}", {})
            return self.given(name.removesuffix(FINE_TUNED)) | shared | self.models.get(name, {})
        match = re.fullmatch(rf"({'|'.join(ROLES)})(?:-(\d+)|-\w[\w-]*)?", name)
        if not match:
            raise Error(
                f"a model is named direct, channel, lm or r2l, or as in direct-2, not {name!r}"
            )
        role, number = match.groups()
        # A second seed or a right-to-left model is the direct model, unless the recipe differs.
        inherited = self.models.get("direct" if role == "r2l" else role, {})
        implied = {"seed": int(number)} if number else {}
        shared = self.training | ({"label_smoothing": 0.0} if role == "lm" else {})
        return shared | inherited | implied | self.models.get(name, {}) | {"role": role}
