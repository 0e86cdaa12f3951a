"""Sequences that begin alike, merged so that a decoder reads each prefix once."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nc.devices import send
from nc.text.batches import by_length, pad

_MAX_NODES = 256  # attention over a tree costs the square of its size


class PrefixTree:
    """A node is a token that the decoder reads. An edge is one it predicts from a node."""

    def __init__(self, start: int) -> None:
        self.tokens, self.depths = [start], [0]
        self.ends = [0]  # nodes are in preorder, so node i's descendants are i to ends[i]
        self.edge_nodes: list[int] = []
        self.edge_tokens: list[int] = []
        self.paths: dict[int, list[int]] = {}  # the edges of each sequence, by its number
        self._last: Sequence[int] = ()
        self._nodes: list[int] = [0]  # along the last sequence
        self._edges: list[int] = []

    def add(self, number: int, sequence: Sequence[int]) -> None:
        """Sequences must come in sorted order."""
        shared, most = 0, min(len(sequence), len(self._last)) - 1
        while shared < most and sequence[shared] == self._last[shared]:
            shared += 1
        unread = sequence[shared:-1]
        first_node, first_edge = len(self.tokens), len(self.edge_nodes)
        self._nodes = [*self._nodes[: shared + 1], *range(first_node, first_node + len(unread))]
        self._edges = [*self._edges[:shared], *range(first_edge, first_edge + len(unread) + 1)]
        self.tokens += unread
        self.depths += range(shared + 1, len(sequence))
        self.ends += [0] * len(unread)
        for node in self._nodes:
            self.ends[node] = len(self.tokens) - 1
        self.edge_nodes += self._nodes[shared:]
        self.edge_tokens += sequence[shared:]
        self.paths[number], self._last = self._edges, sequence


class Forest(NamedTuple):
    """A batch of trees."""

    trees: list[PrefixTree]
    tokens: Tensor  # [B, N]
    depths: Tensor  # [B, N]
    visible: Tensor  # [B, 1, N, N]: a node sees itself and its ancestors
    edge_nodes: Tensor  # [R], into the flattened nodes
    edge_tokens: Tensor  # [R, 1]


def score_as_trees(
    sequences: Sequence[Sequence[int]],
    groups: Sequence[Hashable],
    start: int,
    tokens: int,
    device: torch.device,
    score_edges: Callable[[Forest], Tensor],
) -> list[list[float]]:
    """A value for each token of each sequence, from batches of about `tokens` nodes.

    Only sequences of one group share a tree.
    """
    scored: list[list[float]] = [[]] * len(sequences)
    trees = _trees(sequences, groups, start)
    for batch in by_length([len(tree.tokens) for tree in trees], tokens):
        forest = _forest([trees[i] for i in batch], device)
        values = iter(score_edges(forest).flatten().tolist())
        for tree in forest.trees:
            own = list(itertools.islice(values, len(tree.edge_nodes)))
            for number, path in tree.paths.items():
                scored[number] = [own[edge] for edge in path]
    return scored


def _trees(
    sequences: Sequence[Sequence[int]], groups: Sequence[Hashable], start: int
) -> list[PrefixTree]:
    members: dict[Hashable, list[int]] = {}
    for number in sorted(range(len(sequences)), key=lambda number: tuple(sequences[number])):
        members.setdefault(groups[number], []).append(number)
    trees: list[PrefixTree] = []
    for numbers in members.values():
        for number in numbers:
            if number == numbers[0] or len(trees[-1].tokens) > _MAX_NODES:
                trees.append(PrefixTree(start))
            trees[-1].add(number, sequences[number])
    return trees


def _forest(trees: list[PrefixTree], device: torch.device) -> Forest:
    tokens = pad([tree.tokens for tree in trees]).ids
    size = tokens.shape[1]
    nodes = torch.arange(size, device=device)
    ends = send(pad([tree.ends for tree in trees]).ids, device).maximum(nodes)
    edge_nodes = pad([tree.edge_nodes for tree in trees])
    flat_nodes = (edge_nodes.ids + size * torch.arange(len(trees))[:, None])[edge_nodes.mask]
    edge_tokens = pad([tree.edge_tokens for tree in trees]).ids[edge_nodes.mask]
    return Forest(
        trees,
        send(tokens, device),
        send(pad([tree.depths for tree in trees]).ids, device),
        (nodes <= nodes[:, None]) & (nodes[:, None] <= ends[:, None, None]),
        send(flat_nodes, device),
        send(edge_tokens[:, None], device),
    )
