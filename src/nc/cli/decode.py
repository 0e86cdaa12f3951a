import logging
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nc.backends import ranks
from nc.cli.flags import Encoding, Flat, Glossary, Input, Output, SystemFlags, sides_of
from nc.cli.output import Format, formatted, stream
from nc.corpus.formats import on_disk, read_glossary, read_side
from nc.errors import Error
from nc.selection.confidence import DOUBTFUL_BELOW
from nc.storage.files import digest, file_digest
from nc.storage.schema import read_toml
from nc.system.options import DecodingOptions
from nc.text.lines import STANDARD_STREAM, chunks, chunks_as_ready, is_replaceable

log = logging.getLogger(__name__)


def decode(
    *,
    input: Annotated[Input, Parameter(alias="-i")] = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
    format: Format = "text",
    recipe: Path | None = None,
    glossary: Glossary = None,
    exact: bool = False,
    reverse: bool = False,
    encoding: Encoding = "utf-8",
    search: Annotated[DecodingOptions | None, Flat] = None,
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
    exact
        Short for --mode exact.
    reverse
        Translate the other way with the channel model, as for back-translation.
    """
    options = (
        DecodingOptions.parse(read_toml(recipe), recipe).model_dump(exclude_unset=True)
        if recipe
        else {}
    )
    if search and search.lambda_ is not None:
        options |= {"channel_weight": None, "lm_weight": None}
    options |= search.model_dump(exclude_unset=True) if search else {}
    options |= {"exact": True} if exact else {}
    if DecodingOptions.parse(options).explain and format == "moses":
        raise Error("--explain needs --format text or jsonl")
    system = models.load()
    translator = system.reversed() if reverse else system
    sides = sides_of(translator)
    terms = read_glossary(glossary, sides, encoding) if glossary else None
    decoder = translator.decoder(terms, **options)
    counts: Counter[str] = Counter()

    def render(numbered: Sequence[tuple[int, str]]) -> list[tuple[str, float | None]]:
        found = zip(numbered, decoder(line for _, line in numbered), strict=True)
        return [(formatted(number, one, format), one.confidence) for (number, _), one in found]

    def counted(rendered: tuple[str, float | None]) -> str:
        text, confidence = rendered
        counts["doubtful"] += (confidence or 0) < DOUBTFUL_BELOW
        return text

    size = system.models.backend.lines_at_once * 10 // max(decoder.options.hypotheses, 10)
    size *= ranks.count()
    lines: Iterable[tuple[int, str]] = enumerate(read_side(input, sides[0], encoding))
    is_file = on_disk(input).is_file() and input != STANDARD_STREAM
    if is_file and ranks.rank() == 0:
        deque(
            read_side(input, sides[0], encoding), maxlen=0
        )  # a bad last line shouldn't cost hours
    inputs = [on_disk(input), *system.files, *filter(None, [recipe, glossary])]
    job = None
    if is_file and is_replaceable(output):
        contents = [file_digest(path) for path in inputs if path.is_file()]
        asked = decoder.options, models.channel, models.lm, models.channel_prompt, models.precision
        job = digest(
            (
                contents,
                input.name,
                asked,
                format,
                reverse,
                encoding,
                metadata.version("noisy-channel"),
            )
        )
    stream(
        render,
        (chunks if is_file else chunks_as_ready)(lines, size),
        output,
        inputs,
        counted,
        job,
        counts,
    )
    log.info(
        "%d of %d lines are doubtful, with a confidence under %s",
        *(counts["doubtful"], counts["lines"], DOUBTFUL_BELOW),
    )
