"""What a user can ask of a decoder. Flags, recipe keys and keywords are these same names."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from cyclopts import Parameter
from pydantic import Field, model_validator

from nc import limits
from nc.storage.schema import Schema

Mode = Literal["online", "exact", "rerank", "direct"]
ListSize = Annotated[int, Field(ge=1, le=limits.BEAM)]
LIST_SIZE = 50
_ONLINE_BEAMS = 6  # with pruning, they take fewer rows than 5 do without


class ScoringOptions(Schema):
    key_format: ClassVar[str] = "`{}=`"

    models: str | None = None
    """The models to use, such as CH+DIR+LM or ENS+RL. By default, all that the mode can."""
    unnormalised: bool = False
    """Don't divide log-probabilities by the lengths s and t: the paper's ablation."""
    lambda_: float | None = Field(None, alias="lambda", ge=0)
    """The channel weight and the LM weight at once."""
    channel_weight: float | None = Field(None, ge=0)
    """The weight of log p(x|y). 0 leaves the model out."""
    lm_weight: float | None = Field(None, ge=0)
    """The weight of log p(y)."""
    r2l_weight: float | None = Field(None, ge=0)
    """The weight of the right-to-left model."""
    direct_weight: float | None = Field(None, ge=0)
    """The weight of log p(y|x), which is 1 in the paper."""
    lenpen: float | None = Field(None, ge=-10, le=10)
    """Finished scores are divided by length to this power: higher favours longer output."""

    def overrides(self, roles: list[str]) -> dict[str, float]:
        """The weights that were given, for `Weights.updated`."""
        shared = {role: self.lambda_ for role in ("channel", "lm") if role in roles}
        own = {role: getattr(self, f"{role}_weight") for role in roles}
        given = [*shared.items(), *own.items(), ("lenpen", self.lenpen)]
        return {name: value for name, value in given if value is not None}


class DecodingOptions(ScoringOptions):
    mode: Mode = "online"
    """online: the noisy channel search. exact: the paper's, with nothing approximated.
    rerank: rescore an n-best list. direct: plain beam search."""
    beam: int | None = Field(None, ge=1, le=limits.BEAM)
    """Hypotheses kept at each step (k1): 6 in the default search, else 5.
    It is widened to nbest, or to the list size."""
    k2: int | None = Field(None, ge=1, le=limits.K2)
    """Next tokens that each beam offers in online search: 6 in the default search, else 10.
    It is 10 with an nbest list."""
    list_size: ListSize | None = None
    """How many hypotheses --mode rerank rescores. By default 50, or nbest if that is more."""
    nbest: ListSize | None = None
    """Return this many hypotheses."""
    sample: bool = False
    """Draw each translation from the direct model, in place of searching."""
    seed: int = Field(1, ge=0, lt=1 << 32)
    """For --sample."""
    protect: Annotated[bool, Parameter(negative="--no-protect")] = True
    """Keep numbers, addresses, tags and layout, and split lines into sentences.
    Without it, the model gets each line as it is."""
    explain: bool = False
    """Show each model's share of the score, and source words that seem to be left out."""

    @classmethod
    def over(cls, stored: Mapping[str, Any], given: Mapping[str, Any]) -> Self:
        """The given options over a system's own, which go if another kind of search is asked."""
        is_other = any(given.get(key) for key in ("mode", "exact", "sample"))
        return cls.parse({**given} if is_other else {**stored, **given})

    @model_validator(mode="before")
    @classmethod
    def _implied_modes(cls, values: Any) -> Any:
        if isinstance(values, dict) and (values := dict(values)).pop("exact", False):
            if (mode := values.get("mode", "online")) not in ("online", "exact"):
                raise ValueError(f"exact is a kind of online search, and the mode is {mode}")
            values["mode"] = "exact"
        if isinstance(values, dict) and values.get("sample"):
            values = {"mode": "direct", "beam": 1} | values
        return values

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.list_size and self.mode != "rerank":
            raise ValueError("`list_size=` goes with `mode=rerank`")
        if self.sample and (self.mode != "direct" or self.hypotheses > 1):
            raise ValueError("`sample=` draws one translation, with no search to set")
        return self

    @property
    def beams(self) -> int:
        return self.beam or (_ONLINE_BEAMS if self.mode == "online" else 5)

    @property
    def fan_out(self) -> int:
        wants_one = (self.nbest or 1) == 1  # a list needs more to choose from
        is_default = self.mode == "online" and wants_one and self.beams <= _ONLINE_BEAMS
        return self.k2 or (_ONLINE_BEAMS if is_default else 10)

    @property
    def hypotheses(self) -> int:
        """How many a search has to find."""
        if self.mode == "rerank":
            return self.list_size or max(LIST_SIZE, self.nbest or 1)
        return max(self.beams, self.nbest or 1)
