from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter, validators

from nc.backends import choose_backend
from nc.cli.flags import Device, Files, Threads
from nc.cli.train import print_decode_command
from nc.errors import Error
from nc.interop import fairseq as fairseq_models
from nc.interop import marian as marian_models
from nc.interop import nllb as nllb_models
from nc.interop import t5 as t5_models
from nc.interop.assemble import write_system
from nc.storage.files import refuse_existing
from nc.system.models import find_model
from nc.text.vocabulary import Vocabulary

convert = App(name="convert", help="Make a system of T5, OPUS-MT, NLLB or fairseq models.")

LexiconSentences = Annotated[
    int,
    Parameter(
        validator=validators.Number(gte=0, lte=1_000_000),
        help="Round trips that the default search's lexicon is learned from. 0 goes without one.",
    ),
]


@convert.command
def fairseq(
    *,
    direct: Files,
    channel: Path | None = None,
    lm: Path | None = None,
    dicts: Path,
    out: Path,
    source_spm: Path | None = None,
    target_spm: Path | None = None,
    source_codes: Path | None = None,
    target_codes: Path | None = None,
    channel_dicts: Path | None = None,
    lm_dict: Path | None = None,
    lm_codes: Path | None = None,
    moses: Literal["plain", "escape", "dashes", "escape+dashes"] | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    lexicon_sentences: LexiconSentences = 20_000,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Make a system of fairseq checkpoints. fairseq need not be installed.

    Parameters
    ----------
    direct
        The source to target checkpoint, or several for an ensemble.
    channel
        The target to source checkpoint.
    lm
        The target language model's checkpoint.
    dicts
        The folder of dict.SRC.txt and dict.TGT.txt.
    out
        The new system's folder.
    source_spm
        The source's sentencepiece model.
    target_spm
        The target's sentencepiece model.
    source_codes
        In place of sentencepiece: subword-nmt or fastBPE codes, applied after Moses tokenisation.
    target_codes
        The target's codes.
    channel_dicts
        The channel's folder of dictionaries, if it has its own.
    lm_dict
        The LM's dictionary. By default, dict.txt beside it or in --dicts, or else the target's.
    lm_codes
        The LM's codes, if it has its own.
    moses
        Whether Moses escaped characters and split dashes. By default, as each dictionary shows.
    source_language
        By default, as the direct checkpoint says.
    target_language
        By default, as the direct checkpoint says.
    """
    refuse_existing(out)
    backend = choose_backend(device, threads, "float32")
    checkpoints = [fairseq_models.Checkpoint(path) for path in direct]
    source = source_language or checkpoints[0].languages[0]
    target = target_language or checkpoints[0].languages[1]
    if not (source and target):
        raise Error(f"{direct[0]} names no languages: give --source-language and --target-language")
    if bool(source_spm) == bool(source_codes) or bool(target_spm) == bool(target_codes):
        raise Error("give --source-spm and --target-spm, or --source-codes and --target-codes")

    def vocabularies(folder: Path) -> list[Vocabulary]:
        sides = [(source, source_spm, source_codes), (target, target_spm, target_codes)]
        return [
            fairseq_models.read_dictionary(
                folder / f"dict.{language}.txt", language, spm, codes, moses
            )
            for language, spm, codes in sides
        ]

    forward = [checkpoint.convert(*vocabularies(dicts)) for checkpoint in checkpoints]
    backward = prior = None
    if channel:
        sides = vocabularies(channel_dicts or dicts)
        backward = fairseq_models.Checkpoint(channel).convert(*sides[::-1])
    if lm:
        usual = [lm.parent / "dict.txt", dicts / "dict.txt"]
        dictionary = lm_dict or next((p for p in usual if p.exists()), dicts / f"dict.{target}.txt")
        spm, codes = (None, lm_codes) if lm_codes else (target_spm, target_codes)
        vocabulary = fairseq_models.read_dictionary(dictionary, target, spm, codes, moses)
        if not lm_codes and fairseq_models.has_other_codes(vocabulary):
            raise Error(f"{dictionary} has pieces that {codes} can't make: give --lm-codes")
        prior = fairseq_models.Checkpoint(lm).convert(None, vocabulary)
        prior.target_language = target
    write_system(out, (source, target), forward, backward, prior, backend, lexicon_sentences)
    print_decode_command(out)


@convert.command
def marian(
    *,
    direct: str,
    channel: str | None = None,
    lm: str | None = None,
    out: Path,
    direct_tag: str | None = None,
    channel_tag: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    lexicon_sentences: LexiconSentences = 20_000,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Make a system of OPUS-MT models in Hugging Face's format.

    Parameters
    ----------
    direct
        The source to target model: a name such as Helsinki-NLP/opus-mt-de-en, or a folder.
    channel
        The target to source model.
    lm
        A Hugging Face causal LM, one of our model files, or a system to take the LM from.
    out
        The new system's folder.
    direct_tag
        The language to write, if the direct model has several, such as fra.
    channel_tag
        The same for the channel model.
    source_language
        By default, as the direct model says.
    target_language
        By default, as the direct model says.
    """
    refuse_existing(out)
    backend = choose_backend(device, threads, "float32")
    forward = marian_models.convert(direct, direct_tag)
    backward = marian_models.convert(channel, channel_tag) if channel else None
    written = backward and backward.target_language
    source = source_language or forward.source_language or written or "source"
    target = target_language or forward.target_language or "target"
    prior = find_model(lm, "lm") if lm else None
    write_system(out, (source, target), [forward], backward, prior, backend, lexicon_sentences)
    print_decode_command(out)


@convert.command
def nllb(
    *, model: str, source_language: str, target_language: str, lm: str | None = None, out: Path
) -> None:
    """Make a system of an NLLB-200 or M2M-100 model, which is both its direct and channel model.

    Parameters
    ----------
    model
        A name such as facebook/nllb-200-distilled-600M, or a folder.
    source_language
        A code such as deu_Latn or de.
    target_language
        A code such as eng_Latn or en.
    lm
        A Hugging Face causal LM, one of our model files, or a system to take the LM from.
    out
        The new system's folder.
    """
    refuse_existing(out)
    prior = find_model(lm, "lm") if lm else None
    direct = nllb_models.convert(model, source_language, target_language)
    languages = source_language, target_language
    write_system(out, languages, [direct], direct.reversed(), prior, choose_backend("cpu"), 0)
    print_decode_command(out)


@convert.command(name="t5")
def t5(
    *,
    direct: str,
    direct_prompt: str | None = None,
    channel: str | None = None,
    channel_prompt: str | None = None,
    lm: str | None = None,
    source_language: str,
    target_language: str,
    out: Path,
    lexicon_sentences: LexiconSentences = 20_000,
    device: Device = "auto",
    threads: Threads = None,
) -> None:
    """Make a system of T5, Flan-T5, mT5 or MADLAD-400 models.

    Parameters
    ----------
    direct
        The source to target model: a name such as google/flan-t5-base, or a folder.
    direct_prompt
        What it reads before each source, such as "Translate German to English:".
        MADLAD's follows from the languages.
    channel
        The target to source model. It may be the same one, as it is for MADLAD by default.
    channel_prompt
        What that reads before each translation.
    lm
        A Hugging Face causal LM, one of our model files, or a system to take the LM from.
    source_language
        A code such as de.
    target_language
        A code such as en.
    out
        The new system's folder.
    """
    refuse_existing(out)
    backend, languages = choose_backend(device, threads), (source_language, target_language)
    prior = find_model(lm, "lm") if lm else None
    model, backward = t5_models.convert(direct), None
    forward = t5_models.directed(model, *languages, direct_prompt, "--direct-prompt")
    if channel or channel_prompt is not None or direct_prompt is None:
        own = t5_models.convert(channel) if channel and channel != direct else model
        backward = t5_models.directed(own, *languages[::-1], channel_prompt, "--channel-prompt")
        forward = replace(forward, reverse_prompt=backward.prompt if own is model else None)
    write_system(out, languages, [forward], backward, prior, backend, lexicon_sentences)
    print_decode_command(out)
