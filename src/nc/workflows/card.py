"""The short description that a built, adapted or distilled system carries in its folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nc.storage.files import write_atomically
from nc.system.config import SystemConfig, locked
from nc.system.publishing import publish_whole
from nc.workflows.job import Job

log = logging.getLogger(__name__)

CARD = "card.md"


def publish_with_card(
    job: Job, config: SystemConfig, made: str, results: Sequence[str], original: Path | None
) -> None:
    """The card holds counts, and neither text nor paths, since it is shared with the system."""
    minutes, out = job.request.minutes, job.work.system
    paragraphs = [
        f"# {config.source_language} to {config.target_language}",
        f"A noisy-channel system, {made}.",
        f"Budget: {f'{minutes:g} min' if minutes else 'none'}.",
        *(f"{note.capitalize()}." for note in job.texts.notes),
        *results,
    ]
    # The original's own description has the credits that its licence may ask for.
    for about in (original / name for name in ("README.md", CARD)) if original else ():
        if about.is_file():
            lines = about.read_text("utf-8", "replace").splitlines()
            quoted = "\n".join(f"> {line}".rstrip() for line in lines)
            paragraphs.append(f"The system that it was made from:\n\n{quoted}")
    out.mkdir(parents=True, exist_ok=True)
    with locked(out):
        if not publish_whole(out, config):
            log.info("already tuned")
        write_atomically(out / CARD, "\n\n".join(paragraphs) + "\n")
