"""`auto` itself. With early stopping, held-out rows choose among a few rivals, and calibrate the result."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

import jaxboost as jb
from jaxboost.methods.auto.trust_region import Round, TrustRegion
from jaxboost.methods.auto.warm_up import choose_convex_loss

Rival = Callable[[jb.Fit], Iterator[Round]]

_REHEARSED = 100  # rounds


def auto(fit: jb.Fit) -> Iterator[Round]:
    """Boost any loss, with nothing to tune."""
    if "warm_up" in (known := fit.settings.steering or {}) or "jointly" in known:
        return _trust_region(fit, known.get("jointly", False), _warm_up(fit, known.get("warm_up", 0)))
    if not (fit.stops_early and fit.round == 0 and (rivals := dict(_rivals(fit)))):
        return _trust_region(fit)
    rivals, n_rounds = rivals | {_trust_region: 0}, _REHEARSED + max(rivals.values())
    return min(rivals, key=lambda rival: _held_out_value(fit, rival, n_rounds - rivals[rival]))(fit)


def _trust_region(fit: jb.Fit, jointly: bool = False, warm: jb.Ensemble | None = None) -> Iterator[Round]:
    """The rounds of one rival. A `warm` start is the first."""
    known = fit.settings.steering or {}
    start = warm or fit.start
    noted: dict[str, Any] = {"warm_up": len(warm.terms)} if warm else {}
    if fit.settings.allows_calibration:
        fit.finish = lambda point: _calibrated(fit, point.ensemble, *point.calibration(fit.start))
    if warm and fit.finish and fit.loss.n_outputs > 1:  # the other outputs have yet to follow
        stretch, shift = (
            fit.at(warm).calibration(fit.start) if fit.stops_early else known.get("warm_calibration", (0, 0))
        )
        start, noted = _calibrated(fit, warm, stretch, shift), noted | {"warm_stretch": stretch, "warm_shift": shift}
    rounds = TrustRegion(fit, start, jointly).rounds(start)
    fit.state |= {name: np.full(fit.loss.n_outputs, value, float) for name, value in noted.items()}
    if warm:
        record = {"nonpositive_h": fit.at(start).nonpositive_h, "damping": 0.0, "searched": True, "step_share": 1.0}
        rounds = chain([(start, record)], rounds)
    if "calibration" in known:
        yield from islice(rounds, fit.settings.n_estimators - 1)
        f, record = next(rounds)
        calibrated = _calibrated(fit, f, *known["calibration"])
        yield calibrated if fit.at(calibrated).is_finite else f, record
    yield from rounds


def _calibrated(fit: jb.Fit, f: jb.Ensemble, stretch: Any, shift: Any) -> jb.Ensemble:
    return f + (f - fit.start) * stretch + shift if np.any(stretch) or np.any(shift) else f


def _rivals(fit: jb.Fit) -> Iterator[tuple[Rival, int]]:
    """What else the first trees show to be worth a try, each with its head start in rounds."""
    loss, point, model = fit.loss, fit.at(fit.start), TrustRegion(fit, fit.start).model
    trees = model.grow(point)
    can_solve = loss.n_outputs > 1 and loss.scope == "row" and loss.target != "class" and not fit.settings.reg_alpha
    if can_solve and point.attempt(trees, 0.5).loss < point.attempt(trees, 1).loss:  # the outputs do one job twice
        yield partial(_trust_region, jointly=True), 0
    has_one_label = point.map(lambda row: row.y.size).max() == 1
    is_concave = has_one_label and (model.is_concave(point) or model.is_concave(fit.at(fit.start + trees)))
    if is_concave and (warm := _warm_up(fit, fit.settings.n_estimators)):
        yield partial(_trust_region, warm=warm), len(warm.terms)


def _warm_up(fit: jb.Fit, n_rounds: int) -> jb.Ensemble | None:
    """Rounds of a convex loss, unless there are none or the true loss is not finite after them."""
    with suppress(jb.FitError):
        if n_rounds:
            convex = choose_convex_loss(fit.loss, fit.at(fit.start))
            warm, _ = fit.rehearse(lambda fit: TrustRegion(fit, fit.start).rounds(fit.start), n_rounds, convex)
            return warm if fit.at(warm).is_finite else None
    return None


def _held_out_value(fit: jb.Fit, rival: Rival, n_rounds: int) -> float:
    with suppress(jb.FitError):
        return fit.rehearse(rival, min(n_rounds, fit.settings.n_estimators))[1]
    return np.inf
