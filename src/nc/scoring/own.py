"""Our own models as scorers of whole sentences."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from nc.backends import Backend
from nc.backends.stepper import Stepper
from nc.models.model import Model
from nc.scoring.prefix_tree import score_as_trees
from nc.scoring.scorer import SAMPLED_AMONG, Scorer, score_as_rows
from nc.text.batches import Forest, Ragged
from nc.text.sentences import Pairs
from nc.text.vocabulary import EOS


class ModelScorer(Scorer):
    """Models in one role, on the same vocabularies. Several average their probabilities."""

    def __init__(self, role: str, models: Sequence[Model], backend: Backend) -> None:
        super().__init__(role)
        self.models, self.model, self._backend = models, models[0], backend

    def ids(self, pairs: Pairs) -> tuple[Ragged | None, Ragged]:
        reads, predicts = self.model.source, self.model.target
        if reads and self.role == "channel":
            return pairs.targets.ids(reads), pairs.source_ids(predicts)
        return pairs.source_ids(reads) if reads else None, pairs.targets.ids(predicts)

    def lengths(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        sides = [self.model.source or self.model.target, self.model.target]
        source, target = sides[::-1] if self.role == "channel" else sides
        return pairs.sources.ids(source).lengths(pairs.owners), pairs.targets.ids(target).lengths()

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return [self.model.target.pieces[i] for i in ids]

    def samples(self, count: int, tokens: int) -> list[str]:
        network, vocabulary, backend = self.model.network, self.model.target, self._backend
        stepper = Stepper.start(
            network, backend, None, backend.cache(network, count, 1, tokens + 1, False)
        )
        drawn, ended = stepper.latest[:, :0], []
        while drawn.shape[1] < tokens:
            parents = torch.zeros_like(stepper.latest)
            log_probs, stepper = stepper.log_probs(backend.packing(parents == 0))
            log_probs[:, vocabulary.never_emitted] = -torch.inf
            best, offered = log_probs.topk(min(SAMPLED_AMONG, len(vocabulary)), sorted=False)
            latest = offered.gather(1, best.softmax(1).multinomial(1))
            ended += drawn[latest[:, 0] == EOS].tolist()
            state = stepper.advance(parents, latest), torch.cat([drawn, latest], 1)
            if not len(left := (latest[:, 0] != EOS).nonzero()[:, 0]):
                break
            stepper, drawn = backend.select(state, left)
        # They ended in the order of their lengths, and a caller may take only the first.
        return [vocabulary.decode(ended[i]) for i in torch.randperm(len(ended)).tolist()]

    def _score(self, read: Ragged | None, predicted: Ragged, owners: np.ndarray) -> np.ndarray:
        each = [self._score_with(model, read, predicted, owners) for model in self.models]
        return np.logaddexp.reduce(each) - math.log(len(each)) if each[1:] else each[0]

    def _score_with(
        self, model: Model, read: Ragged | None, predicted: Ragged, owners: np.ndarray
    ) -> np.ndarray:
        score, tokens = partial(self._backend.score, model.network), self._backend.tokens_at_once
        if read and self.role == "channel":  # each reads another target, so they share nothing
            return score_as_rows(read, predicted, tokens, score)

        def score_edges(forest: Forest, rows: np.ndarray) -> Tensor:
            return score(read.padded(rows) if read else None, forest)

        # Reading backwards twice restores the order.
        order = predicted.places(np.arange(len(predicted)), model.right_to_left)
        as_trained = Ragged(predicted.values[order], predicted.starts)
        start = model.network.shape.start_id
        return score_as_trees(as_trained, owners, start, tokens, score_edges)[order]
