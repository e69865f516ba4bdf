"""Metrics that see only the order of the scores. Tied scores share their places."""

import numpy as np

from jaxboost.arrays import Array


def auc(is_positive: Array, score: Array, weights: Array) -> float:
    """The area under the ROC curve."""
    positive, negative = _by_score(is_positive, score, weights)
    return positive @ (np.cumsum(negative) - negative / 2) / (positive.sum() * negative.sum())


def average_precision(is_positive: Array, score: Array, weights: Array) -> float:
    """The mean, over the positive rows, of the precision down to their score."""
    positive, negative = (each[::-1] for each in _by_score(is_positive, score, weights))
    return positive @ (np.cumsum(positive) / np.cumsum(positive + negative)) / positive.sum()


def ndcg(depth: float, y: Array, score: Array, groups: Array | None, sample_weight: Array | None) -> float:
    """The mean over groups, with the gain 2ʸ − 1 in the first `depth` places. A group without any gain counts as 1."""
    if groups is None or y.shape != score.shape or y.ndim > 1 or y.min() < 0:
        raise ValueError(
            'eval_metric="ndcg" needs one score and one relevance ≥ 0 for each row, and groups. '
            "Pass eval_set=jb.Dataset(X_val, y_val, groups=...)."
        )
    sizes, gain, by_group = np.bincount(groups), np.exp2(y) - 1, np.sort(groups)
    places = np.arange(len(y)) - (np.cumsum(sizes) - sizes)[by_group]
    discounts = (places < depth) / np.log2(places + 2)

    def total_gain(key: Array) -> Array:
        order = np.lexsort((-key, groups))
        tie = np.cumsum((places == 0) | np.append(True, key[order][1:] != key[order][:-1])) - 1
        return np.bincount(by_group, gain[order] * (np.bincount(tie, discounts) / np.bincount(tie))[tie])

    best = total_gain(y)
    shares = np.divide(total_gain(score), best, out=np.ones(len(best)), where=best > 0)
    return float(
        np.average(shares, weights=None if sample_weight is None else np.bincount(groups, sample_weight) / sizes)
    )


def _by_score(is_positive: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """The positive and the negative weight at each distinct score, from the lowest."""
    tied = np.unique(score, return_inverse=True)[1]
    return np.bincount(tied, weights * is_positive), np.bincount(tied, weights * ~is_positive)
