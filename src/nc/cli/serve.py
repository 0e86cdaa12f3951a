import logging
import socket
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter, validators

from nc import limits
from nc.cli.flags import Encoding, Flat, Glossary, Memories, SystemFlags
from nc.corpus.formats import read_glossary
from nc.decoding.options import DecodingOptions
from nc.errors import Error, import_extra

log = logging.getLogger(__name__)


def serve(
    *,
    host: str = "127.0.0.1",
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 5000,
    api_key: Annotated[str | None, Parameter(env_var="NOISY_CHANNEL_API_KEY")] = None,
    glossary: Glossary = None,
    memory: Memories = None,
    encoding: Encoding = "utf-8",
    search: Annotated[DecodingOptions | None, Flat] = None,
    models: SystemFlags = SystemFlags(),
) -> None:
    """Answer LibreTranslate's clients, and show a page for trying the system.

    Parameters
    ----------
    host
        The address to listen on. Any but this machine's own needs an API key.
    port
        0 takes any free one.
    api_key
        What clients have to send. Other users of a machine can see a flag, but not the variable.
    """
    uvicorn, _ = import_extra("uvicorn", "serve"), import_extra("starlette", "serve")
    from nc.server.app import application, is_loopback

    if not (api_key or is_loopback(host)):
        raise Error(f"listening on {host} lets others in, so it needs --api-key")
    system = models.load()
    terms = read_glossary(glossary, system.sides, encoding) if glossary else {}
    options = search.model_dump(exclude_unset=True) if search else {}
    options["memory"] = memory and system.memory(memory, encoding)
    app = application(system, options, terms, api_key)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info(
        "serving at http://%s:%d/", f"[{host}]" if ":" in host else host, listener.getsockname()[1]
    )
    config = uvicorn.Config(
        app,
        access_log=False,  # a query may hold someone's text
        log_level="warning",
        limit_concurrency=limits.CONNECTIONS,
        timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
    )
    with suppress(KeyboardInterrupt):  # raised once every request that was accepted is answered
        uvicorn.Server(config).run([listener])
