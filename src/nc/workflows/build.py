"""`build`: from text to a tuned system."""

import logging
from dataclasses import replace

from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.system.config import SystemConfig
from nc.training.recipe import FINE_TUNED, Recipe
from nc.training.run import has_begun
from nc.workflows.back_translation import BackTranslate
from nc.workflows.choosing import Choose
from nc.workflows.job import Job, Request, Step
from nc.workflows.texts import MIXED, Texts
from nc.workflows.training import Train, Trainee, files_of, shape_of
from nc.workflows.workspace import Workspace

log = logging.getLogger(__name__)

_TINY_UNDER = 10  # minutes on a CPU, in which a larger model would hardly begin to learn
_PAIR = ("direct", "channel")


def build(request: Request) -> None:
    """Train every model of the recipe, back-translate, fine-tune the translators, and tune."""
    recipe, work = request.recipe, Workspace(request.out)
    is_on_cpu = work.sized_for(request.backend.device.type) == "cpu"
    if request.minutes and request.minutes < _TINY_UNDER and is_on_cpu:
        recipe = recipe.model_copy(update={"training": {"preset": "tiny"} | recipe.training})
    texts = Texts(recipe, work)
    models = _models(recipe, texts.corpus)
    summary = texts.corpus.summary
    config = SystemConfig(
        **summary.model_dump(include={"source_language", "target_language"}),
        usual_length=summary.usual,
        glossary=work.glossary(request.glossary),
    ).with_models(files_of(models, work))
    job = Job(replace(request, recipe=recipe), work, texts, config)

    both = Trainee("direct-both-ways", both_ways=True)
    pair = [one for one in models if one.name in _PAIR]
    others, shares = [one for one in models if one not in pair], (1.0, 1.0)
    if is_shared := bool(request.minutes) and _can_share(job, both, pair):
        pair, shares = [replace(one, purpose="one way", start=both) for one in pair], (0.35, 0.7)
    channel = next((one for one in reversed(pair + others) if one.role == "channel"), None)
    back_translates = recipe.back_translation and channel and texts.kept.get("mono")
    translators = [one for role in ("direct", "r2l") for one in pair + others if one.role == role]
    translators.sort(key=lambda one: (one.role, [m.name for m in models].index(one.name)))
    fine_tuned = [
        Trainee(one.name + FINE_TUNED, "fine-tune", one, MIXED, "back-translation")
        for one in translators
    ]
    # The LM is needed last, so it can train beside the fine-tuning.
    later = [one for one in others if one.role == "lm" and back_translates and not is_shared]

    steps: list[Step] = [Train([one for one in models if one not in later])]
    if is_shared:
        steps = [Train([both, *others]), Train(pair, shares[0])]
    if back_translates and channel:
        steps += [BackTranslate(channel), Train([*fine_tuned, *later], shares[1])]
    job.carry_out([*steps, Choose()])


def _models(recipe: Recipe, corpus: Corpus) -> list[Trainee]:
    names = [name for name in recipe.models if not name.endswith(FINE_TUNED)]
    if not corpus.has_source:
        log.warning(
            "without pairs, only a language model can be built, for --lm: "
            "`adapt` teaches a system that translates already"
        )
        return [Trainee("lm")]
    if all(recipe.given(name)["role"] != "direct" for name in names):
        raise Error("the recipe has no direct model: `train` makes other models one at a time")
    return list(map(Trainee, names))


def _can_share(job: Job, both: Trainee, pair: list[Trainee]) -> bool:
    """Whether one network can start both translators: not if they have begun without it."""
    shapes = [shape_of(job, one) for one in pair]
    if len(pair) < 2 or shapes[0] != shapes[1] or not shapes[0].can_turn_around:
        return False
    shared, *own = (has_begun(job.work.folder / one.name) for one in (both, *pair))
    return shared or not any(own)
