"""Reading the `system.toml` of earlier releases."""

from typing import Any, Literal

from pydantic import Field

from nc.models.config import ROLES
from nc.selection.features import FeatureSet
from nc.storage.schema import Schema

# Format 1 had weights for each way of searching. The first of these that was tuned now decides.
_DECIDING = ("online", "direct", "rerank", "exact")


class _Weights1(Schema):
    direct: float = Field(1.0, ge=0)
    channel: float = Field(0.3, ge=0)
    lm: float = Field(0.5, ge=0)
    r2l: float = Field(0.3, ge=0)
    lenpen: float = Field(0.2, ge=-10, le=10)
    features: dict[str, float] = {}  # noqa: RUF012


class _Format1(Schema, extra="ignore"):
    weights: dict[
        str, dict[Literal["online", "direct", "rerank", "exact", "candidates"], _Weights1]
    ]


def from_format_1(values: dict[str, Any], origin: object) -> dict[str, Any]:
    weights = {}
    for name, ways in _Format1.parse({"weights": {}} | values, origin).weights.items():
        features = FeatureSet.parse(name.replace("features", "FILE"))
        if deciding := next((ways[way] for way in _DECIDING if way in ways), None):
            weights[features.name] = _table(deciding, features, {})
        if own := ways.get("candidates"):
            weights[features.with_file.name] = _table(own, features, own.features)
    return values | {"format": 2, "weights": weights}


def _table(old: _Weights1, features: FeatureSet, of_file: dict[str, float]) -> dict[str, Any]:
    models = {role: getattr(old, role) for role in ROLES if role in features.roles}
    # Format 1 divided every feature of a file by length, except for its total.
    kinds = {name: "target" for name in of_file if name != "score"}
    return {"lenpen": old.lenpen, "features": models | of_file, "normalisation": kinds}
