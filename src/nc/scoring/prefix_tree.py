"""Sequences that begin alike, merged so that a decoder reads each prefix once."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from nc.text.batches import Forest, Ragged, by_length

_MAX_NODES = 256  # attention over a tree costs the square of its size
_PADDED_AT_ONCE = 1 << 20


def score_as_trees(
    sequences: Ragged,
    groups: np.ndarray,
    start: int,
    tokens: int,
    score_edges: Callable[[Forest, np.ndarray], Tensor],
) -> np.ndarray:
    """A value for each token, from batches of about `tokens` nodes.

    Only sequences of one group share a tree. `score_edges` also gets one sequence of each tree.
    """
    scored = np.empty(len(sequences.values))
    for rows in by_length(sequences.lengths(), _PADDED_AT_ONCE):
        trees = _Trees(sequences, rows, groups, start)
        batches = list(by_length(trees.nodes.lengths(), tokens))
        results = [score_edges(trees.forest(one), trees.first_rows[one]) for one in batches]
        of_edges = np.empty(len(trees.edge_nodes.values))
        for batch, result in zip(batches, results, strict=True):
            of_edges[trees.edge_nodes.places(batch)] = result.cpu().numpy()
        scored[sequences.places(trees.rows)] = of_edges[trees.paths]
    return scored


class _Trees:
    """In sorted order, a sequence shares with those before it what it shares with the last one."""

    def __init__(self, sequences: Ragged, rows: np.ndarray, groups: np.ndarray, start: int) -> None:
        predicted, real = (tensor.numpy() for tensor in sequences.padded(rows))  # [N, T]
        order = np.lexsort([*predicted.T[::-1], groups[rows]])
        self.rows, predicted, real = rows[order], predicted[order], real[order]
        read = np.roll(predicted, 1, axis=1)
        read[:, 0] = start

        same_node, same_edge = np.zeros((2, *real.shape), bool)
        same_node[1:] = np.logical_and.accumulate((read[1:] == read[:-1]) & real[:-1], axis=1)
        opens = np.diff(groups[self.rows], prepend=-1) != 0
        before = np.cumsum(sizes := (real & ~same_node).sum(1)) - sizes
        in_group = before - np.maximum.accumulate(before * opens)
        opens |= np.diff(in_group // _MAX_NODES, prepend=0) > 0
        same_node[opens] = False
        same_edge[1:] = same_node[1:] & (predicted[1:] == predicted[:-1])

        new_node, new_edge = real & ~same_node, real & ~same_edge
        nodes = _numbered(new_node)
        firsts = np.flatnonzero(opens)
        node_starts = np.append(nodes[firsts, 0], new_node.sum())
        last_descendants = np.zeros(node_starts[-1], np.int64)
        latest = new_node.sum(1).cumsum() - 1
        np.maximum.at(last_descendants, nodes[real], latest.repeat(real.sum(1)))
        roots = node_starts[:-1].repeat(np.diff(node_starts))

        self.first_rows = self.rows[firsts]
        self.nodes = Ragged(read[new_node], node_starts)
        self._depths = Ragged(new_node.nonzero()[1], node_starts)
        self._last_descendants = Ragged(last_descendants - roots, node_starts)
        parents = nodes[new_edge]
        self.edge_nodes = Ragged.cut(
            parents - roots[parents], np.add.reduceat(new_edge.sum(1), firsts)
        )
        self._edge_tokens = predicted[new_edge]
        self.paths = _numbered(new_edge)[real]  # the edge of each token of `rows`

    def forest(self, trees: np.ndarray) -> Forest:
        tokens, depths, last_descendants = (
            one.padded(trees).ids for one in (self.nodes, self._depths, self._last_descendants)
        )
        edges = self.edge_nodes.places(trees)
        roots = (np.arange(len(trees)) * tokens.shape[1]).repeat(self.edge_nodes.lengths(trees))
        edge_nodes = torch.from_numpy(roots + self.edge_nodes.values[edges])
        edge_tokens = torch.from_numpy(self._edge_tokens[edges])
        return Forest(tokens, depths, last_descendants, edge_nodes, edge_tokens)


def _numbered(is_new: np.ndarray) -> np.ndarray:
    """New places count up in reading order, and each other one has the number above it."""
    return np.maximum.accumulate(is_new.cumsum().reshape(is_new.shape) * is_new, axis=0) - 1
