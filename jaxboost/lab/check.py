"""`check_loss`: is this loss fit to train on, and what does it estimate?"""

import inspect
import textwrap
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify
from numpy.typing import ArrayLike

from jaxboost.arrays import Array
from jaxboost.backends.cpu.objective.objective import CpuObjective
from jaxboost.data.dataset import Targets, read_targets
from jaxboost.distributions.distribution import Distribution, likelihood_at
from jaxboost.errors import FitError, FitWarning
from jaxboost.lab.canvas import panels
from jaxboost.lab.curves import Curves
from jaxboost.lab.findings import FAULT, NOTE, Examination, Finding
from jaxboost.lab.plot import draw_curves
from jaxboost.lab.report import Report, columns_of
from jaxboost.objective.calling import Inputs, call_loss, inputs_of
from jaxboost.objective.intercept import finite_labels, fit_intercept
from jaxboost.objective.jax_settings import jit, on_host
from jaxboost.objective.loss import Loss, as_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_OUTPUTS = 4
_LOG_REACH = 120.0  # how far to probe a score that is, or as a later output may be, a logarithm
_PREDICTION_NAMES = {
    "f",
    "pred",
    "preds",
    "prediction",
    "predictions",
    "y_pred",
    "y_hat",
    "yhat",
    "logit",
    "logits",
    "raw",
}
_LABEL_NAMES = {"y", "y_true", "label", "labels", "target", "targets"}


@dataclass(repr=False)
class LossCheck(Report):
    """The result of `check_loss`.

    Attributes
    ----------
    findings : list of Finding
        Each has a `severity` ("fault" or "note"), `kind`, `where`, `problem` and `fix`.
    estimates : str
        The statistic of y that the best constant is.
    likelihood : str or None
        The labels over which the loss is a proper negative log-likelihood, in words; "" if there are none; and None
        if the loss couples rows, has several labels or cannot be fitted.
    """

    name: str
    findings: list[Finding]
    estimates: str = ""
    _first_output: Examination | None = None
    likelihood: str | None = None

    def __post_init__(self) -> None:
        self.findings.sort()
        self.table = columns_of([finding._asdict() for finding in self.findings], list(Finding._fields))

    @property
    def ok(self) -> bool:
        """False only for real faults. A kink or non-convexity is a note."""
        return all(finding.severity != FAULT for finding in self.findings)

    def summary(self) -> str:
        verdict = "is fit to train on" if self.ok else "has faults"
        sentences = [f"The loss {self.name} {verdict}.", self.estimates and f"Its best constant is {self.estimates}."]
        if self.likelihood is not None:
            sentences.append(
                f"It is a proper likelihood on {self.likelihood}." if self.likelihood else "It is not a likelihood."
            )
        return " ".join(filter(None, sentences))

    def plot(self) -> Figure:
        if self._first_output is None:
            raise ValueError(f"The loss cannot be evaluated, so there is nothing to plot. {self.findings[0].problem}")
        examined, (figure, axes) = self._first_output, panels(self.name, "gradient g", "curvature h")
        draw_curves(examined.curves, examined.start + 4 * examined.scale * np.linspace(-1, 1, 201), axes)
        return figure

    def __repr__(self) -> str:
        entries = (
            f"{each.severity}: {each.kind} at {each.where}: {each.problem}. {each.fix}" for each in self.findings
        )
        return "\n".join(textwrap.fill(text, 100, subsequent_indent="    ") for text in [self.summary(), *entries])


def check_loss(
    loss: Loss | Callable[..., Any],
    y: Any,
    *,
    sample_weight: ArrayLike | None = None,
    data: Mapping[str, Any] | None = None,
    groups: ArrayLike | None = None,
    g: Callable[..., Any] | None = None,
    h: Callable[..., Any] | None = None,
) -> LossCheck:
    """Compare a loss's autodiff with finite differences, and look for what would spoil a fit.

    Parameters
    ----------
    loss : function or Loss
        With many outputs, the first four are probed.
    y : array, shape (n_rows,) or (n_rows, k)
    sample_weight, data, groups
        As in `train`.
    g, h : functions of (y, f), optional
        Hand-derived derivatives to check, for a loss of one row and one output.
    """
    loss, targets = as_loss(loss), read_targets(len(y), y, sample_weight, data, groups)
    if not len(y):
        raise ValueError("y has no rows. Give it the labels that you mean to train on.")
    loss.check(targets)
    if (g or h) and (loss.n_outputs > 1 or loss.scope != "row"):
        raise ValueError(
            "g and h can be checked only for a loss of one row and one output. Compare with jb.derivatives."
        )
    try:
        objective, intercept, trouble = _best_constant(loss, targets)
    except (TypeError, ValueError) as error:
        return LossCheck(loss.name, [Finding(FAULT, "cannot be differentiated", "any f", str(error).rstrip("."), "")])
    start = np.zeros(loss.n_outputs) if intercept is None else intercept
    findings, examinations = list(_argument_order(loss, targets, solvable=not trouble)), []
    findings += _stray_indices(loss, targets, start, objective.params)
    with np.errstate(all="ignore"):
        for output in range(min(loss.n_outputs, _MAX_OUTPUTS)):
            is_logarithm = (loss.link if isinstance(loss.link, str) else loss.link[output]) == "log"
            scale = 1.0 if is_logarithm else _scale(targets, start[output])
            reach = _LOG_REACH if is_logarithm or (output and loss.link == "identity") else np.inf
            examination = Examination(
                Curves(loss, targets, start, objective.params, output), start[output], scale, reach
            )
            label = f" (output {output})" if loss.n_outputs > 1 else ""
            findings += [found._replace(where=found.where + label) for found in examination.findings()]
            examinations.append(examination)
        for name, derivative in (("g", g), ("h", h)):
            findings += examinations[0].by_hand(name, derivative) if derivative else ()
        estimates = "" if trouble else _statistic(objective, start)
    if "minimiser" in trouble:
        findings.append(
            Finding(
                FAULT,
                "no minimiser",
                "a constant f",
                "the total loss keeps falling as f moves away",
                "Check its sign, the coding of y, and that every class is present.",
            )
        )
    elif trouble and not any(found.severity == FAULT for found in findings):
        findings.append(Finding(FAULT, "non-finite g", "the start", trouble.rstrip("."), ""))
    has_distribution = loss.scope == "row" and targets.y.ndim == 1 and not trouble
    support = _support(loss, targets, start, objective.params) if has_distribution else None
    return LossCheck(loss.name, findings, estimates, examinations[0], support)


def _support(loss: Loss, targets: Targets, start: Array, params: dict[str, Array]) -> str:
    data = {name: column[:1] for name, column in targets.data.items() if (loss.domains or {}).get(name) != "boolean"}
    with suppress(ValueError):
        return Distribution(likelihood_at(loss, start[None], data, params)).support
    return ""


def _best_constant(loss: Loss, targets: Targets) -> tuple[CpuObjective, Array | None, str]:
    """The objective at its intercept, or else what stood in the way."""
    objective = CpuObjective(loss, targets, np.zeros((loss.n_outputs, len(targets.y))), 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", FitWarning)
        try:
            return objective, fit_intercept(objective), ""
        except (FitError, FitWarning) as trouble:
            return objective, None, str(trouble)


def _scale(targets: Targets, start: float) -> float:
    """The spread of y if f is in its units, and otherwise 1, as on a log or logit scale."""
    y = finite_labels(targets.y)[:, 0]
    in_units_of_y = np.quantile(y, 0.01) <= start <= np.quantile(y, 0.99) and len(np.unique(y)) > 2
    return float(np.abs(y - start).mean()) if in_units_of_y else 1.0


def _argument_order(loss: Loss, targets: Targets, *, solvable: bool) -> Iterator[Finding]:
    names = [*inspect.signature(loss.fn, annotation_format=Format.FORWARDREF).parameters, "", ""]
    fix = "jaxboost calls loss(y, f), labels first. Wrap it: lambda y, f: loss(f, y)."
    by_name = names[0] in _PREDICTION_NAMES and names[1] in _LABEL_NAMES
    if solvable and not by_name:
        return
    try:
        objective, intercept, trouble = _best_constant(
            replace(loss, fn=lambda y, f, **named: loss.fn(f, y, **named)), targets
        )
    except TypeError, ValueError, IndexError:
        return
    if solvable:
        is_harmless = not trouble and np.allclose(intercept, _best_constant(loss, targets)[1], rtol=1e-6, atol=0)  # type: ignore[arg-type]
        yield Finding(
            NOTE if is_harmless else FAULT,
            "swapped arguments",
            "its signature",
            f"it takes ({names[0]}, {names[1]})",
            fix,
        )
    elif not trouble and objective.gh[:, :, 0].any():
        yield Finding(
            FAULT, "swapped arguments", "its signature", "it has a best constant only if its arguments are swapped", fix
        )


def _stray_indices(loss: Loss, targets: Targets, start: Array, params: dict[str, Array]) -> list[Finding]:
    """JAX clamps an index that is out of range, so only an explicit check sees one."""
    if loss.scope != "row":
        return []

    def on_row(inputs: Inputs) -> jax.Array:
        return call_loss(loss, inputs, jax.tree.map(jnp.asarray, params), jnp.asarray(start).squeeze())

    with on_host():
        error, _ = jit(jax.vmap(checkify.checkify(on_row, checkify.index_checks)))(inputs_of(loss, targets))
        problem = error.get()
    fix = "JAX silently uses the last entry instead. Raise n_outputs, or enlarge the array."
    return (
        [Finding(FAULT, "index out of range", "the start", problem.splitlines()[0].rstrip(". "), fix)]
        if problem
        else []
    )


def _statistic(objective: CpuObjective, intercept: Array) -> str:
    """Name the intercept as a statistic of y."""
    y, weights, loss = objective.targets.y, objective.targets.weights, objective.loss
    if loss.n_outputs > 1 or loss.scope != "row" or y.ndim > 1 or not np.isfinite(y).all():
        return f"f = {np.round(intercept, 6).squeeze()}"
    best, mean, share = intercept[0], np.average(y, weights=weights), np.average(y > 0, weights=weights)
    slopes = objective.gh[0, :, 0] / (1.0 if weights is None else weights)
    above, below = slopes[y > best + 1e-9 * y.std()], slopes[y < best - 1e-9 * y.std()]
    if (
        len(above)
        and len(below)
        and np.ptp(above) + np.ptp(below) <= 1e-9 * abs(above[0])
        and not objective.gh[0, :, 1].any()
    ):
        level = above[0] / (above[0] - below[0])
        return f"{best:.6g}, the " + ("median of y" if np.isclose(level, 0.5) else f"{level:.4g} quantile of y")
    known = {"the mean of y": mean, "the log of the mean of y": np.log(mean)}
    if len(np.unique(y)) == 2:
        known = {
            "the log-odds": np.log(share / (1 - share)),
            "half the log-odds": np.log(share / (1 - share)) / 2,
        } | known
    for name, value in known.items():
        if abs(best - value) <= 1e-7 * (y.std() if name == "the mean of y" else 1) + 1e-14 * abs(value):
            return f"{best:.6g}, {name}"
    if y.min() <= best <= y.max() and len(np.unique(y)) > 2:
        return (
            f"{best:.6g}, which has {np.average(y <= best, weights=weights):.1%} of y at or below "
            f"it ({best - mean:+.3g} from the mean)"
        )
    return f"f = {best:.6g}"
