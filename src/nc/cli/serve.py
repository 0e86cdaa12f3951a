import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from nc.cli.flags import Encoding, Flat, Glossary, LoadingFlags, Memories
from nc.corpus.formats import read_glossary, read_units
from nc.corpus.tables import LacksLanguages, Side
from nc.decoding.options import DecodingOptions
from nc.errors import Error, import_extra
from nc.system.api import System

log = logging.getLogger(__name__)

_SWITCH_SECONDS = 0.0005  # a short request needs Python's lock hundreds of times
_NO_LANGUAGES = [Side("source", "qaa"), Side("target", "qab")]  # codes for private use


def serve(
    *,
    system: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 5000,
    api_key: Annotated[str | None, Parameter(env_var="NOISY_CHANNEL_API_KEY")] = None,
    allow_origin: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    glossary: Glossary = None,
    memory: Memories = None,
    suggestions: Path | None = None,
    encoding: Encoding = "utf-8",
    search: Annotated[DecodingOptions | None, Flat] = None,
    models: LoadingFlags = LoadingFlags(),
) -> None:
    """Answer LibreTranslate's clients, and show a page to translate in.

    Parameters
    ----------
    system
        Systems' folders. By default, the bundled German to English one.
    host
        The address to listen on. Any but this machine's own needs an API key.
    port
        0 takes any free one.
    api_key
        What clients have to send. Other users of a machine can see a flag, but not the variable.
    allow_origin
        Sites whose pages may call the server, such as https://example.org.
    suggestions
        A TSV, CSV or JSONL file that keeps users' corrections, which then join the memory.
    """
    import_extra("uvicorn", "serve"), import_extra("starlette", "serve")
    from nc.server import connections
    from nc.server.access import Access, is_loopback, origin_of
    from nc.server.app import application
    from nc.server.directions import Direction, Directions
    from nc.server.suggestions import Suggestions

    if not (api_key or is_loopback(host)):
        raise Error(f"listening on {host} lets others in, so it needs --api-key")
    access = Access(api_key, list(map(origin_of, allow_origin or ())))
    folders: Sequence[Path | None] = system or [None]
    systems = [System.load(folder, **models.options()) for folder in folders]
    terms = _for_each(systems, filter(None, [glossary]), partial(_terms, encoding=encoding))
    units = _for_each(systems, memory or (), partial(read_units, encoding=encoding))
    options = search.model_dump(exclude_unset=True) if search else {}
    own = [Direction(one, options, dict(terms.pop(0)), units.pop(0)) for one in systems]
    directions = Directions(own)
    app = application(
        directions, access, Suggestions(suggestions, directions) if suggestions else None
    )
    for direction in directions.pairs.values():  # fails, indexes and compiles before any client
        direction.decoder(0, False)(["Aa 1"])
    directions.detected("")
    listener = connections.listener(host, port)
    log.info(
        "serving at http://%s:%d/", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    )
    sys.setswitchinterval(_SWITCH_SECONDS)
    with suppress(KeyboardInterrupt):  # raised once every request that was accepted is answered
        connections.server_of(app).run([listener])


def _terms(path: Path, sides: Sequence[Side], encoding: str) -> Iterable[tuple[str, str]]:
    return read_glossary(path, sides, encoding).items()


def _for_each(
    systems: Sequence[System], files: Iterable[Path], read: Callable[..., Iterable[Any]]
) -> list[list[tuple[str, str]]]:
    """A file's pairs are for the systems whose languages it names, or else for the first one."""

    def pairs(file: Path, sides: Sequence[Side]) -> list[tuple[str, str]] | None:
        with suppress(LacksLanguages):
            return list(read(file, sides))
        return None

    found: list[list[tuple[str, str]]] = [[] for _ in systems]
    for file in files:
        names_languages = systems[1:] and pairs(file, _NO_LANGUAGES) is None
        each = [pairs(file, one.sides) for one in systems[: None if names_languages else 1]]
        if all(one is None for one in each):
            list(read(file, systems[0].sides))  # which says what it lacks
        for own, new in zip(found, each, strict=False):
            own += new or ()
    return found
