"""A tree builder written straight from the textbook, with no thought for speed."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    gain: float = 0.0
    goes_left: np.ndarray | None = None
    children: tuple = ()


@dataclass
class Reference:
    max_depth: int | None = 6
    max_leaves: int | None = None
    reg_lambda: float = 0.0
    reg_alpha: float = 0.0
    gamma: float = 0.0
    min_child_weight: float = 0.0
    max_delta_step: float | None = None
    pruning: str = "post"

    def leaf(self, G, H):
        value = -np.sign(G) * np.maximum(np.abs(G) - self.reg_alpha, 0) / (H + self.reg_lambda)
        return value if self.max_delta_step is None else np.clip(value, -self.max_delta_step, self.max_delta_step)

    def score(self, g, h):
        G, H = g.sum(axis=0), h.sum(axis=0)
        w = self.leaf(G, H)
        return np.sum(G * w + (H + self.reg_lambda) * w**2 / 2 + self.reg_alpha * np.abs(w))

    def find_split(self, node, X, g, h):
        g, h = g[node.rows], h[node.rows]
        for x in X[node.rows].T:
            missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
            sides = [missing, *((x <= value) | missing for value in values), *(x <= value for value in values)]
            for left in sides:
                covers = h[left].sum(axis=0).mean(), h[~left].sum(axis=0).mean()
                if min(covers) > 0 and min(covers) >= self.min_child_weight:
                    gain = self.score(g, h) - self.score(g[left], h[left]) - self.score(g[~left], h[~left])
                    if gain > node.gain * (1 + 1e-9) + 1e-12:
                        node.gain, node.goes_left = gain, left
        return node

    def prune(self, node):
        for child in node.children:
            self.prune(child)
        if node.gain <= self.gamma and not any(child.children for child in node.children):
            node.children = ()

    def predictions(self, X, g, h):
        """Each training row's leaf value."""
        root = self.find_split(Node(np.arange(len(X)), 0), X, g, h)
        leaves, least = [root], self.gamma if self.pruning == "pre" else 0
        while len(leaves) != self.max_leaves:
            ready = [node for node in leaves if node.gain > least and node.depth != self.max_depth]
            if not ready:
                break
            best = max(node.gain for node in ready)
            node = next(node for node in ready if node.gain >= best * (1 - 1e-9))
            sides = node.rows[node.goes_left], node.rows[~node.goes_left]
            node.children = tuple(self.find_split(Node(rows, node.depth + 1), X, g, h) for rows in sides)
            leaves = [leaf for leaf in leaves if leaf is not node] + list(node.children)
        self.prune(root)
        values, stack = np.empty(g.shape), [root]
        while stack:
            node = stack.pop()
            values[node.rows] = self.leaf(g[node.rows].sum(axis=0), h[node.rows].sum(axis=0))
            stack.extend(node.children)
        return values
