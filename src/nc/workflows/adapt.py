"""`adapt`: from a system and text of a domain to a system for that domain and all that it knew."""

from pathlib import Path

from nc.errors import Error
from nc.models.config import Role
from nc.models.model import outline
from nc.system.config import SystemConfig
from nc.training.recipe import FINE_TUNED
from nc.training.run import has_begun
from nc.training.settings import WIDE
from nc.workflows.back_translation import BackTranslate, reverse_system
from nc.workflows.choosing import Choose
from nc.workflows.general_text import SampleGeneralText
from nc.workflows.job import Job, Request, Step
from nc.workflows.texts import MIXED, OWN, Name, Texts
from nc.workflows.train import vocabularies_of
from nc.workflows.training import Train, Trainee
from nc.workflows.workspace import Workspace

# The time for the pairs alone, relative to that with back-translations. Few pairs need little.
_LEAST_FOR_PAIRS, _MOST_FOR_PAIRS = 0.25, 1.5


def adapt(original: Path, request: Request) -> None:
    """Sample general text, train on the pairs, back-translate, train on all of it, and choose."""
    job = _job(original, request)
    models, kept = job.config.models, job.texts.kept
    pairs, mono = kept.get("train", 0), kept.get("mono", 0)
    back_translates = bool(
        mono and request.recipe.back_translation and _file(job.config, "channel")
    )
    direct = {f"direct-{n}".removesuffix("-1"): Path(one) for n, one in enumerate(models.direct, 1)}
    is_wide = outline(Path(models.direct[0])).network.shape.width >= WIDE

    def adapted(role: Role, name: str, texts: tuple[Name, ...]) -> list[Trainee]:
        """A Hugging Face model is kept as it is, and so is a multilingual one."""
        if not (file := _file(job.config, role)) or outline(file).is_reversible:
            return []
        return [Trainee(name, "adapt", file, texts, f"{role} adapted")]

    lm = adapted("lm", "lm", OWN)
    channel = adapted("channel", "channel", OWN) if pairs else []
    steps: list[Step] = [SampleGeneralText()]
    if not back_translates:
        last = [
            Trainee(n + FINE_TUNED, "adapt", f, OWN, "direct adapted") for n, f in direct.items()
        ]
        last = [*last * bool(pairs), *channel, *lm]
    else:
        first = [Trainee(n, "adapt", f, OWN, "direct adapted") for n, f in direct.items()]
        began = [has_begun(job.work.folder / f"direct{end}") for end in ("", FINE_TUNED)]
        first = first if pairs and began != [False, True] else []
        if pairs and first + channel:
            share = min(max(pairs / mono, _LEAST_FOR_PAIRS), _MOST_FOR_PAIRS)
            steps.append(Train([*first, *channel], share))
        steps.append(BackTranslate(channel[0] if channel else Path(str(models.channel))))
        starts: list[Path | Trainee] = [*(first or direct.values())]
        last = [
            Trainee(name + FINE_TUNED, "adapt", start, MIXED, "back-translation")
            for name, start in zip(direct, starts, strict=True)
        ]
        # Without pairs, the channel learns the domain's words from its own translations.
        last += [] if pairs or is_wide else adapted("channel", f"channel{FINE_TUNED}", MIXED)
        last += lm
    if not last:
        raise Error("nothing can be adapted: that needs a trained or converted channel or LM")
    job.carry_out([*steps, Train(last), Choose(original)])


def _job(original: Path, request: Request) -> Job:
    config = request.read_original(original)
    if not (request.recipe.data.mono or request.recipe.data.train):
        raise Error("give text of your domain: --pairs, --mono in the target language, or both")

    def back_translate(targets: list[str]) -> list[str]:
        if not (channel := _file(config, "channel")):
            raise Error("this system can't make a validation text's sources: give --valid-pairs")
        reverse = reverse_system(request, config, channel)
        return [one.text for one in reverse.translate(targets, mode="direct")]

    work, direct = Workspace(request.out), outline(Path(config.models.direct[0]))
    texts = Texts(request.recipe, work, vocabularies_of(direct, "direct"), back_translate)
    glossary = work.glossary({**config.terms(original), **request.glossary})
    return Job(request, work, texts, config.model_copy(update={"glossary": glossary}))


def _file(config: SystemConfig, role: Role) -> Path | None:
    entry = getattr(config.models, role)
    return Path(entry) if isinstance(entry, str) else None
