import itertools
import logging
from collections import Counter, deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nc.backends import ranks
from nc.cli.flags import Encoding, Flat, Glossary, Input, Memories, Output, SystemFlags
from nc.cli.output import Format, formatted, stream
from nc.corpus.formats import on_disk, read_glossary, read_side, refuse_overwriting
from nc.decoding.decoder import repetitions
from nc.decoding.options import DecodingOptions
from nc.documents.formats import InputFormat, format_of
from nc.documents.guessing import LINE_READERS
from nc.errors import Error
from nc.recipes import recipe_file
from nc.selection.confidence import DOUBTFUL_BELOW, is_doubtful
from nc.storage.files import digest, file_digest
from nc.storage.schema import read_toml
from nc.text.lines import STANDARD_STREAM, chunks, chunks_as_ready, is_replaceable

log = logging.getLogger(__name__)


def decode(
    *,
    input: Annotated[Input, Parameter(alias="-i")] = STANDARD_STREAM,
    output: Output = STANDARD_STREAM,
    input_format: InputFormat | None = None,
    any_language: bool = False,
    format: Format = "text",
    recipe: Path | None = None,
    glossary: Glossary = None,
    memory: Memories = None,
    exact: bool = False,
    reverse: bool = False,
    encoding: Encoding = "utf-8",
    search: Annotated[DecodingOptions | None, Flat] = None,
    models: SystemFlags = SystemFlags(),
) -> None:
    """Translate text: one output line for each input line, or a document into one of its kind.

    Parameters
    ----------
    input
        A file, which may be compressed, or - for standard input.
    input_format
        By default the file's ending says, and anything else is lines. plain is lines without
        markup, and paragraphs is wrapped text.
    any_language
        Translate a document even if it seems to be in another language than the system's.
    format
        jsonl and moses carry scores and n-best lists.
    recipe
        A TOML file of search flags, or one of ours, such as decode/ch-dir. Flags given here win.
    exact
        Short for --mode exact.
    reverse
        Translate the other way: the direct and the channel model change places.
    """
    recipe = recipe and recipe_file(recipe)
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
    kind = format_of(input, output, input_format, writes_text=format == "text")
    if kind not in LINE_READERS and format != "text":
        raise Error(f"--format {format} is for lines: give --input-format lines to read {input} so")
    system = models.load(reverse=reverse)
    terms = read_glossary(glossary, system.sides, encoding) if glossary else None
    inputs = [on_disk(input), *system.files, *filter(None, [recipe, glossary])]
    inputs += map(on_disk, memory or ())
    options["memory"] = memory and system.memory(memory, encoding)
    if kind not in LINE_READERS:
        refuse_overwriting(output, inputs)
        if ranks.rank() == 0:
            how = {"input_format": kind, "encoding": encoding, "any_language": any_language}
            summary = system.translate_file(input, output, glossary=terms, **how, **options)  # type: ignore[arg-type]
            _report(summary.doubtful, summary.passages, "passages")
        return
    decoder, side = system.decoder(terms, kind, **options), system.sides[0]
    counts: Counter[str] = Counter()

    def render(numbered: Sequence[tuple[int, tuple[str, int]]]) -> list[tuple[str, float | None]]:
        numbers, drawn = zip(*numbered, strict=True)
        found = zip(numbers, decoder(*zip(*drawn, strict=True)), strict=True)
        return [(formatted(number, one, format), one.confidence) for number, one in found]

    def counted(rendered: tuple[str, float | None]) -> str:
        text, confidence = rendered
        counts["doubtful"] += is_doubtful(confidence)
        return text

    size = system.models.backend.lines_at_once * 10 // max(decoder.options.hypotheses, 10)
    size *= ranks.count()
    texts, again = itertools.tee(read_side(input, side, encoding))
    draws = repetitions(again) if decoder.options.sample else (0 for _ in again)
    lines = enumerate(zip(texts, draws, strict=True))
    is_file = on_disk(input).is_file() and input != STANDARD_STREAM
    if is_file and ranks.rank() == 0:  # a bad last line shouldn't cost hours
        deque(read_side(input, side, encoding), maxlen=0)
    job = None
    if is_file and is_replaceable(output):
        contents = [file_digest(path) for path in inputs if path.is_file()]
        asked = decoder.options, models.channel, models.lm, models.channel_prompt, models.precision
        forms = kind, format, encoding, system.sides, metadata.version("noisy-channel")
        job = digest((contents, input.name, asked, forms))
    stream(
        render,
        (chunks if is_file else chunks_as_ready)(lines, size),
        output,
        inputs,
        counted,
        job,
        counts,
    )
    _report(counts["doubtful"], counts["lines"], "lines")


def _report(doubtful: int, count: int, what: str) -> None:
    log.info(
        "%d of %d %s are doubtful, with a confidence under %s",
        doubtful,
        count,
        what,
        DOUBTFUL_BELOW,
    )
