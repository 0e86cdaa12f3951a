"""`build` and `adapt`: from text to a tuned system. A stage that is already done is skipped."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nc.backends import Backend
from nc.corpus.prepare import Vocabularies
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.models.config import Role
from nc.models.model import Model
from nc.system.config import ModelFiles, SystemConfig
from nc.training.recipe import FINE_TUNED, Recipe
from nc.training.run import Run
from nc.workflows.selection import Stage
from nc.workflows.stages import LARGE_WIDTH, Agenda, Workflow, files_of
from nc.workflows.train import vocabularies_of

_BOTH_WAYS, _PAIR = "direct-both-ways", ("direct", "channel")
_TINY_UNDER = 10  # minutes on a CPU, in which a larger model would hardly begin to learn


def build(
    recipe: Recipe, out: Path, backend: Backend, overrides: dict[str, Any], minutes: float | None
) -> list[Stage]:
    """Train every model of the recipe, back-translate, and tune."""
    flow = Workflow(recipe, out, backend, overrides, minutes)
    if minutes and minutes < _TINY_UNDER and flow.sized_for == "cpu":
        flow.recipe = recipe.model_copy(update={"training": {"preset": "tiny"} | recipe.training})
    text, corpus = flow.prepare()
    runs = [flow.run(name, corpus) for name in recipe.models if not name.endswith(FINE_TUNED)]
    files = files_of(runs)
    config = SystemConfig(
        source_language=corpus.summary.source_language,
        target_language=corpus.summary.target_language,
        usual_length=corpus.summary.usual,
    ).model_copy(update={"models": ModelFiles().model_copy(update=files)})
    if "direct" not in files:
        raise Error("the recipe has no direct model: `train` makes other models one at a time")

    has_mono = bool(corpus.summary.kept.get("mono"))
    back_translates = recipe.back_translation and "channel" in files and has_mono
    translators = [run for role in ("direct", "r2l") for run in runs if run.settings.role == role]
    to_fine_tune = {run.folder.name: run.result for run in translators if back_translates}
    pair = [run for run in runs if run.folder.name in _PAIR]
    if both := minutes and _for_both_ways(flow, corpus, pair):
        opening = [both, *(run for run in runs if run not in pair)]
        agenda = Agenda(opening, pair, back_translates, to_fine_tune, [])
    else:
        # The LM is needed last, so it trains beside the fine-tuning.
        later = [run for run in runs if back_translates and run.settings.role == "lm"]
        first = [run for run in runs if run not in later]
        agenda = Agenda([], first, back_translates, to_fine_tune, later)
    return flow.carry_out(text, corpus, config, agenda)


def _for_both_ways(flow: Workflow, corpus: Corpus, pair: list[Run]) -> Run | None:
    """One network that starts both translators, unless they differ or have begun without it."""
    shapes = [run.shape for run in pair]
    if len(pair) < 2 or shapes[0] != shapes[1] or not shapes[0].can_turn_around:
        return None
    both = replace(flow.run(_BOTH_WAYS, corpus), both_ways=True)
    return both if both.has_begun or not any(run.has_begun for run in pair) else None


def adapt(
    original: Path,
    recipe: Recipe,
    out: Path,
    backend: Backend,
    overrides: dict[str, Any],
    minutes: float | None,
) -> list[Stage]:
    """Adapt the LM, back-translate, fine-tune the translators, refit the lexicon, and tune."""
    if out.resolve() == original.resolve():
        raise Error("--out has to be another folder than --system, which stays as it is")
    config = SystemConfig.read(original).anywhere(original)
    if not config.models.direct:
        raise Error(f"{original} has no direct model to adapt")
    if not recipe.data.mono:
        raise Error("give --mono, with text of your domain in the target language")
    flow = Workflow(recipe, out, backend, overrides, minutes, original)

    def adapting(role: Role) -> list[Run]:
        """A Hugging Face model is kept as it is, and so is a multilingual one."""
        file = getattr(config.models, role)
        if not isinstance(file, str) or (model := Model.load(Path(file))).is_reversible:
            return []
        _, own = flow.prepare(vocabularies_of(model, role))
        return [flow.run(role, own, Path(file))]

    vocabularies, width = _outline(Path(config.models.direct[0]))
    text, corpus = flow.prepare(vocabularies)
    back_translates = recipe.back_translation and isinstance(config.models.channel, str)
    to_fine_tune = {
        f"direct-{number}".removesuffix("-1"): Path(file)
        for number, file in enumerate(config.models.direct, 1)
        if back_translates or recipe.data.train
    }
    first, lm = adapting("channel") if recipe.data.train else [], adapting("lm")
    is_large = width >= LARGE_WIDTH  # then it needs all the cores itself
    if back_translates and not (recipe.data.train or is_large):
        channel = Path(str(config.models.channel))
        if _can_learn_from(channel, vocabularies):
            to_fine_tune["channel"] = channel
    first, later = (first + lm, []) if is_large else (first, lm)
    return flow.carry_out(
        text, corpus, config, Agenda([], first, back_translates, to_fine_tune, later)
    )


def _outline(direct: Path) -> tuple[Vocabularies, int]:
    """Its vocabularies and its width. Its weights would fill memory for the whole job."""
    model = Model.load(direct)
    return vocabularies_of(model, "direct"), model.network.shape.width


def _can_learn_from(channel: Path, vocabularies: Vocabularies) -> bool:
    """Whether it can be fine-tuned on pairs in the direct model's vocabularies."""
    model = Model.load(channel)
    return (model.target, model.source) == vocabularies and not model.is_reversible
