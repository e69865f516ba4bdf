"""From raw scores to predictions, in NumPy or JAX. Links are names, so that a saved model needs no code."""

from collections.abc import Callable, Mapping

import numpy as np

from jaxboost.arrays import Array
from jaxboost.errors import suggestion

Link = str | tuple[str, ...]


def _by_name(name: str) -> Callable[[Array], Array]:
    return lambda values: getattr(values.__array_namespace__(), name)(values)


_exp, _expm1, _log, _log1p, _sort = map(_by_name, ("exp", "expm1", "log", "log1p", "sort"))


def _sigmoid(raw: Array) -> Array:
    xp = raw.__array_namespace__()
    small = xp.exp(xp.where(raw >= 0, -raw, raw))
    return xp.where(raw >= 0, 1.0, small) / (1 + small)


def _softmax(raw: Array) -> Array:
    odds = _exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _ordinal(raw: Array, cuts: Array) -> Array:
    return raw.__array_namespace__().diff(_sigmoid(cuts - raw[:, None]), axis=1, prepend=0.0, append=1.0)


_PER_OUTPUT: dict[str, Callable[[Array], Array]] = {
    "identity": lambda raw: raw,
    "logit": _sigmoid,
    "half_logit": lambda raw: _sigmoid(2 * raw),
    "log": _exp,
    "softplus": lambda raw: raw.__array_namespace__().logaddexp(0.0, raw),
}
_ACROSS_OUTPUTS: dict[str, Callable[[Array], Array]] = {"softmax": _softmax, "sorted": _sort}
_INVERSES: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(["identity", "sorted"], lambda prediction: prediction),
    **dict.fromkeys(["log", "softmax"], _log),
    "softplus": lambda value: value + _log(-_expm1(-value)),
    "logit": lambda p: _log(p) - _log1p(-p),
    "half_logit": lambda p: (_log(p) - _log1p(-p)) / 2,
}
_LOG_ODDS = {"logit": 1, "half_logit": 2}  # per unit of raw score


def check_link(link: Link, n_outputs: int, params: Mapping[str, Array]) -> None:
    """Refuse a link that is unknown or does not fit the outputs."""
    known = [*_PER_OUTPUT, *_ACROSS_OUTPUTS, "ordinal"] if isinstance(link, str) else list(_PER_OUTPUT)
    for name in [link] if isinstance(link, str) else link:
        if name not in known:
            raise ValueError(f"There is no link {name!r}. {suggestion(name, known)}")
    if not isinstance(link, str) and len(link) != n_outputs:
        raise ValueError(
            f"link has {len(link)} names but n_outputs is {n_outputs}. Give one name, or one for each output."
        )
    if link in _ACROSS_OUTPUTS and n_outputs == 1:
        raise ValueError(f"link={link!r} works across several outputs. Set n_outputs.")
    if link == "ordinal" and (n_outputs != 1 or np.ndim(params.get("cuts", 0)) != 1):
        raise ValueError('link="ordinal" needs one output and params={"cuts": increasing thresholds}.')


def by_output(link: Link, n_outputs: int) -> tuple[str, ...]:
    """A link's name for each output, in which two spellings of one link are equal."""
    return (link,) * n_outputs if isinstance(link, str) else link


def gives_probabilities(link: Link) -> bool:
    """Whether every prediction is a probability."""
    return set(by_output(link, 1)) <= {*_LOG_ODDS, "softmax", "ordinal"}


def relink(raw: Array, link: Link, params: Mapping[str, Array], other: Link) -> Array:
    """The raw scores from which the `other` link gives the same predictions, or NaN where it cannot give them."""
    if link == other and link in ("softmax", "ordinal"):
        return raw
    if other == "ordinal":
        raise ValueError('A loss with link="ordinal" can judge only a model with that link. Use "logloss".')
    predictions = apply_link(link, raw, params).reshape(len(raw), -1)
    n_outputs = predictions.shape[1]
    if not isinstance(other, str) and len(other) != n_outputs:
        return predictions
    scores = []
    for output, (own, wanted) in enumerate(zip(by_output(link, n_outputs), by_output(other, n_outputs), strict=True)):
        if (own == wanted and own in _PER_OUTPUT) or {own, wanted} == set(_LOG_ODDS):  # a round trip would saturate
            scores.append(raw.reshape(len(raw), -1)[:, output] * _LOG_ODDS.get(own, 1) / _LOG_ODDS.get(wanted, 1))
        else:
            with np.errstate(all="ignore"):
                scores.append(_INVERSES[wanted](predictions[:, output]))
    return scores[0] if n_outputs == 1 else raw.__array_namespace__().stack(scores, axis=1)


def apply_link(link: Link, raw: Array, params: Mapping[str, Array]) -> Array:
    """Map raw scores, shape (n_rows,) or (n_rows, n_outputs), to predictions."""
    if not isinstance(link, str):
        columns = raw.reshape(len(raw), len(link)).T
        return (
            raw.__array_namespace__()
            .stack([_PER_OUTPUT[name](column) for name, column in zip(link, columns, strict=True)], axis=1)
            .reshape(raw.shape)
        )
    if link == "ordinal":
        return _ordinal(raw, params["cuts"])
    return (_PER_OUTPUT.get(link) or _ACROSS_OUTPUTS[link])(raw)
