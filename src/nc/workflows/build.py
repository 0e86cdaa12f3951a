"""`build` and `adapt`: from text to a tuned system. A stage that is already done is skipped."""

from pathlib import Path
from typing import Any

from nc.backends import Backend
from nc.errors import Error
from nc.models.config import Role
from nc.models.model import Model
from nc.system.config import ModelFiles, SystemConfig
from nc.training.recipe import Recipe
from nc.training.run import Run
from nc.workflows.selection import Stage
from nc.workflows.stages import Workflow
from nc.workflows.train import vocabularies_of

_TINY_UNDER = 10  # minutes on a CPU, in which a larger model would hardly begin to learn


def build(
    recipe: Recipe, out: Path, backend: Backend, overrides: dict[str, Any], minutes: float | None
) -> list[Stage]:
    """Train every model of the recipe, back-translate, and tune."""
    flow = Workflow(recipe, out, backend, overrides, minutes)
    if minutes and minutes < _TINY_UNDER and flow.sized_for == "cpu":
        flow.recipe = recipe.model_copy(update={"training": {"preset": "tiny"} | recipe.training})
    text, corpus = flow.prepare()
    runs = [flow.run(name, corpus) for name in recipe.models]
    files: dict[str, Any] = {run.settings.role: str(run.result) for run in runs}
    files["direct"] = tuple(str(run.result) for run in runs if run.settings.role == "direct")
    config = SystemConfig(
        source_language=corpus.summary.source_language,
        target_language=corpus.summary.target_language,
        usual_length=corpus.summary.usual,
    ).model_copy(update={"models": ModelFiles().model_copy(update=files)})
    if not files["direct"]:
        raise Error("the recipe has no direct model: `train` makes other models one at a time")

    if recipe.back_translation and "channel" in files and corpus.summary.kept.get("mono"):
        # The LM is needed last, so it trains beside the fine-tuning.
        lms = [run for run in runs if run.settings.role == "lm"]
        return flow.carry_out(
            text, corpus, config, [run for run in runs if run not in lms], lms, True
        )
    return flow.carry_out(text, corpus, config, runs, [], False)


def adapt(
    original: Path,
    recipe: Recipe,
    out: Path,
    backend: Backend,
    overrides: dict[str, Any],
    minutes: float | None,
) -> list[Stage]:
    """Adapt the LM, back-translate, fine-tune the direct model, refit the lexicon, and tune."""
    if out.resolve() == original.resolve():
        raise Error("--out has to be another folder than --system, which stays as it is")
    config = SystemConfig.read(original).anywhere(original)
    if not config.models.direct:
        raise Error(f"{original} has no direct model to adapt")
    if not recipe.data.mono:
        raise Error("give --mono, with text of your domain in the target language")
    languages = config.model_dump(include={"source_language", "target_language"})
    recipe = recipe.model_copy(update={"data": recipe.data.model_copy(update=languages)})
    flow = Workflow(recipe, out, backend, overrides, minutes, original)

    def adapting(role: Role) -> list[Run]:
        """A Hugging Face model is kept as it is, and so is a multilingual one."""
        file = getattr(config.models, role)
        if not isinstance(file, str) or (model := Model.load(Path(file))).is_reversible:
            return []
        _, own = flow.prepare(vocabularies_of(model, role))
        return [flow.run(role, own, Path(file))]

    text, corpus = flow.prepare(
        vocabularies_of(Model.load(Path(config.models.direct[0])), "direct")
    )
    back_translates = recipe.back_translation and isinstance(config.models.channel, str)
    # These are soon done, and the direct model then has all the cores.
    first = [*(adapting("channel") if recipe.data.train else []), *adapting("lm")]
    return flow.carry_out(text, corpus, config, first, [], back_translates)
