"""A run's settings: what the user gave, over what suits its text, its start and its time."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from nc.corpus.prepared import Summary
from nc.models.config import Architecture, Preset
from nc.training.recipe import Training

WIDE = 512  # a published model of this width knows much that a high rate would make it forget
Purpose = Literal[
    "new",
    "one way",  # goes on from a network that learned both directions
    "fine-tune",  # goes on from this job's own model, with back-translations
    "adapt",
    "distill",
    "shrink",  # distills into a model that has lost some layers
    "init-from",  # `train`, which has no later step to catch a model that got worse
]

#                  learning rate, warm-up, tokens a batch on CUDA
_OPTIMISATION: dict[Preset, tuple[float, int, int]] = {
    "tiny": (5e-3, 200, 1000),
    "small": (3e-3, 500, 4000),
    "medium": (1.5e-3, 1000, 8000),
    "base": (1e-3, 4000, 16_000),
    "big": (7e-4, 4000, 16_000),
}
_RANK, _LOW_RANK = 16, {"batch_tokens": 512, "dropout": 0.05, "warmup": 30}
_LINES_FOR_A_STEP = 40  # of fine-tuning
_VALIDATIONS = 20
_STEPS_FOR_A_VALIDATED_BATCH = 7  # so that validating takes a twentieth of a budget at most
_EPOCHS_TO_OVERFIT, _LIGHT_DROPOUT = 40, 0.1


class Pace(NamedTuple):
    """What a budget allows a run."""

    minutes: float
    steps: float
    batches: int  # in an epoch
    valid_batches: int


class Situation(NamedTuple):
    corpus: Summary
    device: str
    purpose: Purpose = "new"
    start: Architecture | None = None
    pace: Pace | None = None
    begun: Mapping[str, Any] = {}  # the settings in its checkpoint
    start_was_augmented: bool = False


def settings_of(given: Mapping[str, Any], situation: Situation) -> Training:
    """Each later line below wins over the earlier ones."""
    corpus, device, purpose, start, pace, begun, *_ = situation
    given = Training.parse(given).model_dump(exclude_unset=True)
    chosen = _for_corpus(given, corpus, device)
    if start and purpose != "one way":  # a trained model needs a gentler rate, and soon overfits
        chosen |= {"learning_rate": 0.1 / start.width, "warmup": 100}
        chosen |= {"validate_every": 50, "average_steps": 50, "patience": 4}
    is_student = purpose in ("distill", "shrink")
    if start and (is_student or purpose in ("fine-tune", "adapt")):
        lines = corpus.kept.get("train", 0) + 3 * corpus.kept.get("mono", 0)
        steps = min(max(lines // _LINES_FOR_A_STEP, 200), 10_000)
        is_published = purpose in ("adapt", "distill") and start.width >= WIDE
        is_gentle = is_published or purpose == "distill"
        chosen |= {"learning_rate": (0.05 if is_gentle else 0.3) / start.width, "steps": steps}
        chosen |= {"validate_every": max(50, steps // _VALIDATIONS)}
        chosen |= {"patience": 10, "average_steps": 100}
        # A CPU has neither the time nor the memory for all of a wide model's weights.
        rank = begun.get("rank", 0) if begun else _RANK * (is_published and device == "cpu")
        if is_student:  # its text doesn't exist yet, so its size can't say
            chosen |= {"batch_tokens": 2000 if device == "cpu" else 8000}
        if given.get("rank", rank):
            chosen |= _LOW_RANK | {"rank": rank, "learning_rate": 2e-4 if is_student else 1e-3}
    if is_student:  # a teacher's text is regular, and is to be learned as it is
        chosen |= {
            "dropout": min(chosen["dropout"], _LIGHT_DROPOUT),
            "label_smoothing": 0.0,
            "augment": situation.start_was_augmented,
        }
    if pace and purpose != "adapt" and chosen["dropout"] > _LIGHT_DROPOUT:
        # A run that has no time to overfit is only slowed by much dropout.
        is_short = pace.steps * given.get("accumulate", 1) < _EPOCHS_TO_OVERFIT * pace.batches
        is_light = begun["dropout"] == _LIGHT_DROPOUT if begun else is_short
        chosen |= {"dropout": _LIGHT_DROPOUT} if is_light else {}
    chosen |= given
    if purpose == "one way":
        chosen |= {"learning_rate": chosen["learning_rate"] / 2, "warmup": 50}
    if pace:
        seldom = _STEPS_FOR_A_VALIDATED_BATCH * pace.valid_batches
        chosen |= {"minutes": pace.minutes, "steps": 10**8, "patience": 10**8}
        chosen |= {"validate_every": max(50, seldom, round(pace.steps / _VALIDATIONS))}
    return Training.parse(chosen)


def _for_corpus(given: Mapping[str, Any], corpus: Summary, device: str) -> dict[str, Any]:
    """Settings for a corpus of this size. On a CPU, each model has to be done in a few hours."""
    is_lm, on_cpu = given["role"] == "lm", device == "cpu"
    lines = corpus.kept.get("train", 0) + (corpus.kept.get("mono", 0) if is_lm else 0)
    sizes: dict[Preset, float] = {"tiny": 0, "small": 5e3, "medium": 1e5, "base": 1e6, "big": 5e6}
    presets = [preset for preset, least in sizes.items() if lines >= least]
    preset = given.get("preset") or presets[: 2 if on_cpu else None][-1]
    learning_rate, warmup, batch_tokens = _OPTIMISATION[preset]
    batch_tokens = min(batch_tokens, 2000) if on_cpu else batch_tokens
    epochs = 15 if is_lm else 50
    steps = max(1000, min(epochs * 20 * lines // batch_tokens, 20_000 if on_cpu else 150_000))
    return {
        "preset": preset,
        "steps": steps,
        "batch_tokens": batch_tokens,
        "learning_rate": learning_rate,
        "warmup": warmup,
        "dropout": 0.2 if preset != "tiny" and not is_lm and lines < 1e5 else 0.1,
        "label_smoothing": 0.1 if given["role"] in ("direct", "r2l") else 0.0,
        "validate_every": min(max(given.get("steps", steps) // _VALIDATIONS, 50), 2000),
    }
