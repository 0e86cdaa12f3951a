import dataclasses
import json
import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from nc.cli.flags import CandidateFlags, Encoding, Files, SystemFlags, read_test_set
from nc.cli.tune import ListSize, Trials
from nc.decoding.options import Mode
from nc.errors import Error
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric, MetricName
from nc.evaluation.report import as_html, as_text
from nc.evaluation.tables import Evaluator
from nc.storage.files import unused_name, write_atomically

log = logging.getLogger(__name__)

ListSizes = Annotated[tuple[ListSize, ...], Parameter(alias="--nbest", consume_multiple=True)]


def evaluate(
    *,
    source: Path,
    reference: Files,
    candidates: Files | None = None,
    valid_source: Path | None = None,
    valid_reference: Files | None = None,
    valid_candidates: Files | None = None,
    list_size: ListSizes = (5, 10, 50, 100),
    exact: bool = False,
    metric: MetricName = "bleu",
    trials: Trials = tuning.TRIALS,
    out: Path | None = None,
    encoding: Encoding = "utf-8",
    reading: CandidateFlags = CandidateFlags(),
    models: SystemFlags = SystemFlags(),
) -> None:
    """Print the paper's tables for a system, and write them as JSON and as an HTML report.

    Parameters
    ----------
    source
        The test set's source sentences.
    reference
        One or more files of their translations.
    candidates
        Evaluate `rerank` on these files, in place of decoding. With no model, just score them.
    valid_source
        Tune on this set first. Without one, rows take the weights that `tune` stored.
    valid_reference
        Its translations.
    valid_candidates
        Its candidates.
    list_size
        The list sizes to rerank.
    exact
        Use the exact search for the online table. This is slow.
    metric
        What tuning maximises.
    trials
        Sets of weights that tuning tries.
    out
        A folder for report.html and results.json. By default, a new one named evaluation.
    """
    if bool(valid_source) != bool(valid_reference):
        raise Error("--valid-source and --valid-reference go together")
    if bool(valid_candidates) != bool(candidates and valid_source):
        raise Error(
            "to tune on candidates, give --candidates, --valid-source and --valid-candidates"
        )
    system = models.load(not candidates, source, reference[0])
    sources, references = read_test_set(source, reference, system, encoding, bool(candidates))
    offers = reading.read(candidates, sources, encoding) if candidates else None
    mode: Mode = "exact" if exact else "online"
    out = out or unused_name(Path("evaluation"))
    if out.is_file():
        raise Error(f"--out takes a folder, and {out} is a file")
    if valid_source and valid_reference:
        valid, valid_references = read_test_set(
            valid_source, valid_reference, system, encoding, bool(candidates)
        )
        valid_offers = reading.read(valid_candidates, valid, encoding) if valid_candidates else None
        measure = Metric(metric, valid_references, system.config.target_language)
        if valid_offers:
            tuned = tuning.tune_candidates(
                system, valid, valid_offers, measure, trials, reading.log_probs
            )
        else:
            tuned = tuning.tune_decoding(system, valid, measure, ["rerank", mode], trials=trials)
        system = system.with_weights(tuning.weights_of(tuned))

    evaluator = Evaluator(system, sources, references)
    if offers and candidates:
        firsts = {
            str(path): [
                (one[0].text if one else "") for one in reading.read([path], sources, encoding)
            ]
            for path in candidates
        }
        if system.models.parts or system.config.weights:
            evaluator.add_candidates(offers, firsts, reading.log_probs)
        else:
            evaluator.add_files(firsts)
    else:
        evaluator.add_online(mode)
        for size in sorted(set(list_size)):
            evaluator.add_reranking(size)

    evaluation = evaluator.evaluation
    out.mkdir(parents=True, exist_ok=True)
    write_atomically(
        out / "results.json",
        json.dumps(dataclasses.asdict(evaluation), ensure_ascii=False, indent=1),
    )
    write_atomically(out / "report.html", as_html(evaluation, sources, references[0]))
    print(as_text(evaluation))  # last, since a closed pipe ends the command
    log.info("wrote %s and results.json", out / "report.html")
