"""Validated settings, whether from TOML, JSON, flags or keywords."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, ClassVar, Self

import pydantic

from nc.errors import Error


class Schema(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, populate_by_name=True
    )
    key_format: ClassVar[str] = "{}"

    @classmethod
    def parse(cls, values: Any, origin: object = None) -> Self:
        """Validate `values`, or say in one line what is wrong with them."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            problem = cls.describe(error, "{}" if origin else cls.key_format)
            raise Error(f"{origin}: {problem}" if origin else problem) from None

    @classmethod
    def describe(cls, error: pydantic.ValidationError, key_format: str) -> str:
        # A misspelt key also makes the right one look missing: name the cause.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            message = problem["msg"].removeprefix("Value error, ")
            return f"{key_format.format(key)}: {message}" if key else message
        schema = cls.model_json_schema()
        tables = [schema, *schema.get("$defs", {}).values()]
        known = {name for table in tables for name in table.get("properties", ())}
        written = str(problem["loc"][-1])
        close = difflib.get_close_matches(written, known - {written}, n=1)
        return f"unknown key {key!r}" + (f" (did you mean {close[0]!r}?)" if close else "")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise Error(f"{path} is not UTF-8 text, as TOML must be") from None
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not valid TOML: {error}") from None


def check_format(found: object, supported: int, origin: object) -> None:
    if not isinstance(found, int):
        raise Error(f"{origin} needs a format number, as in: format = {supported}")
    if not 1 <= found <= supported:
        raise Error(
            f"{origin} has format {found!r}, and this release reads up to format {supported}: "
            "upgrade noisy-channel if a newer one wrote it"
        )
