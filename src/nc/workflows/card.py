"""The short description that a built or adapted system carries in its folder."""

from collections.abc import Sequence
from pathlib import Path

from nc.system.config import SystemConfig
from nc.workflows.texts import Texts
from nc.workflows.validation import Stage, as_table

CARD = "card.md"
_GENERAL = (
    "The general text is sentences that the original system wrote, with sources that it made for "
    "them. So that column compares the stages, and says nothing of any real text's BLEU."
)
_KINDS = {"train": "training pairs", "mono": "monolingual lines", "valid": "validation pairs"}


def card(
    config: SystemConfig,
    original: Path | None,
    texts: Texts,
    minutes: float | None,
    stages: Sequence[Stage],
) -> str:
    """It holds counts, and neither text nor paths, since it is shared with the system."""
    data = ", ".join(f"{count:,} {_KINDS[split]}" for split, count in texts.kept.items())
    lines = [
        f"# {config.source_language} to {config.target_language}",
        f"A noisy-channel system, {'adapted' if original else 'built'} on {data}.",
        f"Budget: {f'{minutes:g} minutes' if minutes else 'none'}.",
        *(f"{note.capitalize()}." for note in texts.notes),
        f"BLEU on the validation set:\n\n{as_table(stages)}" if stages else "It is not tuned.",
        *[_GENERAL] * bool(config.general),
    ]
    # The original's own description has the credits that its licence may ask for.
    for about in (original / name for name in ("README.md", CARD)) if original else ():
        if about.is_file():
            quoted = "".join(
                f"> {line}\n" for line in about.read_text("utf-8", "replace").splitlines()
            )
            lines.append(f"The system that it was adapted from:\n\n{quoted.rstrip()}")
    return "\n\n".join(lines) + "\n"
