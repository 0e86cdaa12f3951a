from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nc.cli.flags import DataFlags, Device, Encoding, Threads
from nc.cli.train import TrainingFlags, print_decode_command
from nc.system.config import SystemConfig, located
from nc.workflows import distill as workflow


def distill(
    *,
    out: Path,
    system: Path | None = None,
    text: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None,
    mono: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    minutes: float = workflow.MINUTES,
    valid_source: str | None = None,
    valid_target: str | None = None,
    valid_pairs: str | None = None,
    decoder_layers: int | None = None,
    keep_channel: bool = False,
    recipe: Path | None = None,
    encoding: Encoding = "utf-8",
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Make a fast system that has learned to translate as a slow one does.

    The same command again does only what is left.

    Parameters
    ----------
    out
        The new system's folder.
    system
        The teacher. By default, the bundled German to English system.
    text
        Files in the source language, like the text that you will translate.
    mono
        Files in the target language, which the channel model turns into such text.
    minutes
        The time for the whole job.
    valid_source
        The source side of a validation text. By default, the teacher makes one.
    valid_target
        Its target side.
    valid_pairs
        Both sides in one file.
    decoder_layers
        The student's. By default 2 if there is much text, and else as many as the teacher's.
    keep_channel
        Keep the channel model, for confidence, second chances and --reverse. It costs speed.
    recipe
        A TOML file of training settings.
    """
    config = SystemConfig.read(teacher := located(system))
    data = DataFlags(
        valid_source=valid_source,
        valid_target=valid_target,
        valid_pairs=valid_pairs,
        mono=mono or [],
        source_language=config.source_language,
        target_language=config.target_language,
        encoding=encoding,
    )
    flags = TrainingFlags(device=device, threads=threads)
    request = flags.request(data.recipe(recipe), out, minutes, None)
    workflow.distill(teacher, request, text or (), decoder_layers, keep_channel)
    print_decode_command(out)
