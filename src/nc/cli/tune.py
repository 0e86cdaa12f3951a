import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from nc import limits
from nc.cli.flags import CandidateFlags, Encoding, Files, SystemFlags, read_test_set
from nc.decoding.options import LIST_SIZE, Mode
from nc.errors import Error
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric, MetricName
from nc.storage.files import new_folder, refuse_existing
from nc.system.config import BUNDLED, copy_system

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
    list_size: Annotated[ListSize, Parameter(alias="--nbest")] = LIST_SIZE,
    trials: Trials = tuning.TRIALS,
    out: Path | None = None,
    encoding: Encoding = "utf-8",
    reading: CandidateFlags = CandidateFlags(),
    models: SystemFlags = SystemFlags(),
) -> None:
    """Find the weights of each set of models, and write them into the system.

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
        Decode in this mode alone, and find the weights that suit it best.
    exact
        Decode with the exact search in place of the default one. This is slow.
    list_size
        The size of the lists that are decoded for reranking.
    trials
        Sets of weights to try on the scored lists.
    out
        Save a tuned copy of the system here, with any --channel or --lm in it.
    """
    system = models.load(not candidates, source, reference[0])
    sources, references = read_test_set(source, reference, system, encoding, bool(candidates))
    offers = reading.read(candidates, sources, encoding) if candidates else None
    if out:
        refuse_existing(out)
    if len(own := system.of_its_domain(sources)) < len(sources):
        log.info(
            "%d of %d lines go to the adapted models, whose weights are tuned",
            len(own),
            len(sources),
        )
        sources, *references = ([lines[row] for row in own] for lines in (sources, *references))
        offers = offers and [offers[row] for row in own]
        if not own:
            raise Error(f"no line of {source} is of this system's domain: tune its original")
    measure = Metric(metric, references, system.config.target_language)
    if offers:
        tuned = tuning.tune_candidates(system, sources, offers, measure, trials, reading.log_probs)
    else:
        online: Mode = "exact" if exact else "online"
        modes: list[Mode] = (
            ["rerank", online] if mode is None else [online if mode == "online" else mode]
        )
        tuned = tuning.tune_decoding(system, sources, measure, modes, list_size, trials)
    print(f"{'models':<28}{measure.label:>6}  weights")
    for features, (weights, score) in tuned.items():
        print(f"{features.name:<28}{score:6.2f}  {weights.as_flags()}")

    if out:
        with new_folder(out) as draft:
            copy_system(system.folder, system.config.with_weights(tuning.weights_of(tuned)), draft)
    elif models.system and system.folder != BUNDLED and not (models.channel or models.lm):
        tuning.save(models.system, tuned)
    else:
        log.warning(
            "nothing was saved, since these models are no --system of yours: --out saves one"
        )
        return
    log.info("saved in %s", out or models.system)
