import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from nc import limits
from nc.cli.flags import CandidateFlags, Encoding, Files, SystemFlags, read_test_set
from nc.evaluation.metrics import Metric, MetricName
from nc.evaluation.tuning import Tuner, save_results, with_results
from nc.files import new_folder, refuse_existing
from nc.manifest import copy_system
from nc.search.objective import Weights
from nc.search.options import MODES, Mode, Way

log = logging.getLogger(__name__)

ListSize = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=limits.BEAM))]
Trials = Annotated[int, Parameter(validator=validators.Number(gte=10, lte=1_000_000))]


def tune(
    *,
    source: Path,
    reference: Files,
    candidates: Files | None = None,
    metric: MetricName = "bleu",
    mode: Mode | None = None,
    exact: bool = False,
    nbest: ListSize = 50,
    trials: Trials = 1000,
    out: Path | None = None,
    encoding: Encoding = "utf-8",
    reading: CandidateFlags = CandidateFlags(),
    models: SystemFlags = SystemFlags(),
) -> None:
    """Find the weights of each mode and configuration, and write them into the system.

    Parameters
    ----------
    source
        The validation set's source sentences.
    reference
        One or more files of their translations.
    candidates
        Tune `rerank` on these files, in place of decoding.
    metric
        What to maximise.
    mode
        Tune this mode alone.
    exact
        Also tune the exact search, whose weights otherwise follow the online ones. This is slow.
    nbest
        The size of the lists that reranking is tuned on.
    trials
        Sets of weights to try on the scored lists.
    out
        Save a tuned copy of the system here, with any --channel or --lm in it.
    """
    sources, references = read_test_set(source, reference, encoding, bool(candidates))
    offers = reading.read(candidates, sources, encoding) if candidates else None
    if out:
        refuse_existing(out)
    system = models.load(needs_direct=offers is None)
    ways: list[Way] = ["candidates"] if offers else [mode] if mode else [*MODES]
    ways += ["exact"] if exact and not offers else []
    measure = Metric(metric, references, system.manifest.target_language)
    results = list(Tuner(system, sources, measure, trials, offers).tune_all(ways, nbest))
    print(f"{'mode':<11}{'models':<24}{measure.label:>6}  weights")
    for tuned in results:
        heading = f"{tuned.way:<11}{tuned.configuration.name:<24}"
        print(f"{heading}{tuned.score:6.2f}  {_as_flags(tuned.weights)}")

    if out:
        with new_folder(out) as draft:
            copy_system(system.folder, with_results(system.manifest, results), draft)
    elif models.system and not (models.channel or models.lm):
        save_results(models.system, results)
    else:
        log.warning(
            "nothing was saved, since these models are no --system of yours: --out saves one"
        )
        return
    log.info("saved in %s", out or models.system)


def _as_flags(weights: Weights) -> str:
    tuned = weights.model_dump(exclude_unset=True, exclude={"features", "lenpen"})
    flags = [f"--{name}-weight {weight}" for name, weight in tuned.items()]
    flags += [f"--feature {name}={weight}" for name, weight in weights.features.items()]
    return " ".join([*flags, f"--lenpen {weights.lenpen}"])
