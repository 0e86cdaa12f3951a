from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nc import ranks
from nc.cli.flags import Encoding, Flat, Input, Output, SystemFlags
from nc.cli.output import Format, formatted, stream
from nc.errors import Error
from nc.schema import read_toml
from nc.search.options import SearchOptions
from nc.text.lines import STANDARD_STREAM, chunks, chunks_as_ready, read_lines

_HYPOTHESES_AT_ONCE = 20_000


def decode(
    *,
    input: Annotated[Input, Parameter(alias="-i")] = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
    format: Format = "text",
    recipe: Path | None = None,
    reverse: bool = False,
    encoding: Encoding = "utf-8",
    search: Annotated[SearchOptions | None, Flat] = None,
    models: SystemFlags = SystemFlags(),
) -> None:
    """Translate text: one output line for each input line.

    Parameters
    ----------
    input
        A file, which may be compressed, or - for standard input.
    format
        jsonl and moses carry scores and n-best lists.
    recipe
        A TOML file of search flags, such as those in decode/. Flags given here win.
    reverse
        Translate the other way with the channel model, as for back-translation.
    """
    options = (
        SearchOptions.parse(read_toml(recipe), recipe).model_dump(exclude_unset=True)
        if recipe
        else {}
    )
    if search and search.lambda_ is not None:
        options |= {"channel_weight": None, "lm_weight": None}
    options |= search.model_dump(exclude_unset=True) if search else {}
    settings = SearchOptions.parse(options)
    if settings.explain and format == "moses":
        raise Error("--explain needs --format text or jsonl")
    system = models.load().reversed() if reverse else models.load()
    system.translate([], **options)  # refuses what it can't do before any input is awaited

    def render(numbered: Sequence[tuple[int, str]]) -> list[str]:
        translations = system.translate([line for _, line in numbered], **options)
        return [
            formatted(n, one, format) for (n, _), one in zip(numbered, translations, strict=True)
        ]

    on_gpu = system.workers.device.type == "cuda"
    size = ranks.count() * (5 if on_gpu else 1) * _HYPOTHESES_AT_ONCE // max(settings.width, 5)
    lines: Iterable[tuple[int, str]] = enumerate(read_lines(input, encoding))
    is_file = input.is_file() and input != STANDARD_STREAM
    if is_file and ranks.rank() == 0:
        deque(read_lines(input, encoding), maxlen=0)  # a bad last line shouldn't cost hours
    stream(render, (chunks if is_file else chunks_as_ready)(lines, size), output, [input])
