"""Flags that several verbs share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from nc.backends import Precision
from nc.corpus.formats import read_side
from nc.corpus.sources import Data, Parallel
from nc.decoding.inputs import Candidate
from nc.errors import Error
from nc.interop import nbest
from nc.system.api import System
from nc.text.languages import language_of_file
from nc.text.lines import aligned
from nc.training.recipe import Recipe

Flat = Parameter(name="*")
Files = Annotated[list[Path], Parameter(consume_multiple=True)]
Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Output = Annotated[
    Path,
    Parameter(
        alias="-o", allow_leading_hyphen=True, help="A file to write, or - for standard output."
    ),
]
Encoding = Annotated[str, Parameter(help="Of the input files, such as cp1252 or utf-16.")]
Device = Annotated[str, Parameter(help="auto, cpu, cuda or cuda:N.")]
Glossary = Annotated[
    Path | None, Parameter(help="A file with a source term, a tab and its translation a line.")
]
Memories = Annotated[
    list[Path] | None,
    Parameter(
        consume_multiple=True,
        help="Translation memories: TMX, XLIFF, PO, TSV or other pairs. The latest unit wins.",
    ),
]
Threads = Annotated[int | None, Parameter(help="CPU cores to use. By default, all.")]


@Flat
@dataclass(frozen=True)
class LoadingFlags:
    channel: str | None = None
    """Another channel model: a model file, a system, or a Hugging Face name or folder."""
    channel_prompt: str = ""
    """Text that a Hugging Face channel model reads before each translation."""
    lm: str | None = None
    """Another language model, given in the same ways."""
    source_language: str | None = None
    """Where no system says so: for a multilingual model, or a file of several languages."""
    target_language: str | None = None
    """The same for the target."""
    device: Device = "auto"
    threads: Threads = None
    precision: Precision | None = None
    """By default float16 on CUDA. On a CPU, int8 for models from a width of 512, else float32."""
    backend: Literal["auto", "plain"] = "auto"
    """plain is PyTorch alone, without what makes a device fast."""

    def options(self) -> dict[str, Any]:
        """For `System.load`."""
        if self.channel_prompt and not self.channel:
            raise Error("--channel-prompt goes with --channel")
        options: dict[str, Any] = {k: v for k, v in vars(self).items() if k != "system"}
        options["plain"] = options.pop("backend") == "plain"
        return options


@Flat
@dataclass(frozen=True)
class SystemFlags(LoadingFlags):
    system: Path | None = None
    """A system's folder. To translate or score without one, the bundled German to English one."""

    def load(
        self,
        needs_direct: bool = True,
        source: Path | None = None,
        target: Path | None = None,
        reverse: bool = False,
    ) -> System:
        """Where no direct model is needed, `--channel` and `--lm` stand without a system.

        The endings of the files `source` and `target` then name the languages.
        """
        options = self.options()
        if self.system or needs_direct:
            return System.load(self.system, reverse=reverse, **options)
        endings = (language_of_file(file.name if file else None) for file in (source, target))
        for key, language in zip(("source_language", "target_language"), endings, strict=True):
            options[key] = options[key] or language
        return System.of_scorers(**options)


@Flat
@dataclass(frozen=True)
class DataFlags:
    data: Path | None = None
    """A folder of train.SRC, train.TGT, valid.SRC, valid.TGT and perhaps mono.TGT."""
    source: str | None = None
    """The source side of the training text: a file, which may be compressed, or a URL."""
    target: str | None = None
    """Its target side."""
    pairs: Annotated[str | None, Parameter(alias="--tsv")] = None
    """Both sides in one file: TSV, CSV, TMX, XML, JSONL, XLIFF, PO, Parquet, or an archive."""
    valid_source: str | None = None
    """The source side of the validation text."""
    valid_target: str | None = None
    """Its target side."""
    valid_pairs: Annotated[str | None, Parameter(alias="--valid-tsv")] = None
    """Both sides in one file."""
    columns: tuple[int, int] | None = None
    """The source and target columns of TSV or CSV files, counted from 1."""
    dataset: str | None = None
    """A Hugging Face dataset with train and validation splits."""
    dataset_config: str | None = None
    """Its configuration, such as de-en."""
    mono: Annotated[list[str], Parameter(consume_multiple=True)] = field(default_factory=list)
    """Files of monolingual text in the target language."""
    source_language: str | None = None
    """A code such as de. By default, the recipe's or the file's ending."""
    target_language: str | None = None
    """A code such as en."""
    vocabulary: int | None = None
    """Subword pieces for each language. By default, to suit the corpus."""
    encoding: Annotated[str | None, Parameter(help="Of the files, such as cp1252 or utf-16.")] = (
        None
    )

    def recipe(self, path: Path | None) -> Recipe:
        """The recipe at `path`, if any, with these flags laid over it."""
        recipe = Recipe.read(path)
        endings = language_of_file(self.source), language_of_file(self.target or self.valid_target)
        source, target = endings if endings[0] != endings[1] else (None, None)
        changes = {
            "source_language": self.source_language or source,
            "target_language": self.target_language or target,
            "encoding": self.encoding,
        }
        data = recipe.data.model_copy(update={k: v for k, v in changes.items() if v})
        data = self._with_files(data.in_folder(self.data) if self.data else data)
        sized = {} if self.vocabulary is None else {"vocabulary": self.vocabulary}
        prepare = recipe.prepare.parse(recipe.prepare.model_dump() | sized)
        return recipe.model_copy(update={"data": data, "prepare": prepare})

    def _with_files(self, data: Data) -> Data:
        hosted = {"dataset": self.dataset, "config": self.dataset_config}
        train = {"source": self.source, "target": self.target, "pairs": self.pairs} | hosted
        valid = {
            "source": self.valid_source,
            "target": self.valid_target,
            "pairs": self.valid_pairs,
        }
        changes: dict[str, Any] = {}
        if any(train.values()):
            # The recipe's other text belongs to the recipe's corpus.
            changes = {} if self.data else {"valid": None, "mono": [], "held_out": []}
            valid = valid if any(valid.values()) else hosted
        for split, given in (("train", train), ("valid", valid)):
            if any(given.values()):
                changes[split] = Parallel.parse(given, f"the {split} flags")
        changes |= {"mono": self.mono} if self.mono else {}
        data = data.model_copy(update=changes)
        for split in ("train", "valid"):
            if self.columns and (parallel := getattr(data, split)):
                chosen = Parallel.parse(parallel.model_dump() | {"columns": self.columns})
                data = data.model_copy(update={split: chosen})
        return data


@Flat
@dataclass(frozen=True)
class CandidateFlags:
    candidates_format: nbest.Format = "auto"
    """For candidate files that could pass for another kind."""
    detokenise: str | None = None
    """Undo Moses tokenisation in the candidates, by the rules of this language."""
    log_probs: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """The files' features that are log-probabilities, to be divided by length.
    By default their names say."""

    def read(self, paths: list[Path], sources: list[str], encoding: str) -> list[list[Candidate]]:
        return nbest.read_candidates(
            paths, sources, encoding, self.candidates_format, self.detokenise
        )


def read_test_set(
    source: Path, references: list[Path], system: System, encoding: str, is_engine_input: bool
) -> tuple[list[str], list[list[str]]]:
    """The source that another engine read may be cut into subwords, as its candidates are."""
    ours, theirs = system.sides
    files = [
        read_side(source, ours, encoding),
        *(read_side(one, theirs, encoding) for one in references),
    ]
    rows = list(aligned(files, [source, *references]))
    if not any(row[0].strip() for row in rows):
        raise Error(f"{source} has no text")
    sources, *streams = map(list, zip(*rows, strict=True))
    return list(map(nbest.without_marks, sources)) if is_engine_input else sources, streams
