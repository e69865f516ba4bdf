"""A loss function, with what the library cannot read from it."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from jaxboost.arrays import Array
from jaxboost.data.checks import require_all
from jaxboost.data.dataset import Dataset, Targets
from jaxboost.errors import suggestion
from jaxboost.links import Link, check_link
from jaxboost.objective.param_trees import by_path, shaped_like
from jaxboost.settings import integer

MAX_OUTPUTS = 1000
SCOPES = ("row", "group", "batch")

# Each domain: its test, given the values and the number of classes, and its description.
_DOMAINS: dict[str, tuple[Callable[[Array, float], Array], str]] = {
    "real": (lambda y, _: np.isfinite(y), "real numbers"),
    "extended": (lambda y, _: np.ones(y.shape, bool), "real numbers, ±inf or NaN"),
    "nonnegative": (lambda y, _: y >= 0, "nonnegative (y ≥ 0)"),
    "positive": (lambda y, _: y > 0, "positive (y > 0)"),
    "unit": (lambda y, _: (y > 0) & (y < 1), "strictly between 0 and 1"),
    "binary": (lambda y, _: (y >= 0) & (y <= 1), "0 or 1, or probabilities between them"),
    "boolean": (lambda y, _: (y == 0) | (y == 1), "0 or 1 (False or True)"),
    "signed": (lambda y, _: np.abs(y) == 1, "-1 or +1 (2 * y - 1 converts 0 and 1)"),
    "class": (lambda y, count: (y >= 0) & (y < count) & (y == np.floor(y)), "class numbers from 0 to {last:.0f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Loss:
    """A JAX function `fn(y, f, ...)` that returns a scalar. A bare function gets these defaults.

    Parameters
    ----------
    fn : callable
        Its further arguments are filled by name, from `data` columns and from `params`.
    n_outputs : int
        With K > 1, one row's f has shape (K,).
    link : str, or one str per output
        What `predict` applies: identity, logit, half_logit, log, softplus, softmax, sorted or ordinal.
    target : str
        The labels allowed: real, extended (also ±inf and NaN), nonnegative, positive, unit (between 0 and 1),
        binary (0 to 1), boolean (0 or 1), signed, or class, which reaches `fn` as an integer.
    domains : dict, optional
        The values allowed in `data` columns, by name and in the words of `target`.
    scope : str
        `fn` sees one row, the m rows of one group, or the whole batch. In the last two, y and f
        gain a leading axis of rows, and `fn` returns their total loss. If it then has an argument
        `sample_weight`, it gets the rows' weights and applies them itself.
    params : dict of arrays or pytrees, optional
        Starting values of parameters that are learned along with the trees.
    curvature : callable, optional
        A JAX function with `fn`'s arguments, such as the Fisher information, that stands for h in splits
        and leaves. It returns a number, an array shaped like f, or the K×K matrix of one row.
    name : str, optional
        For reports. By default the function's.
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    n_outputs: int = 1
    link: Link = "identity"
    target: str = "real"
    domains: Mapping[str, str] | None = None
    scope: str = "row"
    params: Mapping[str, Any] | None = None
    curvature: Callable[..., Any] | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"The loss must be a function of (y, f), such as jb.losses.squared(), not {self.fn!r}.")
        if not (self.curvature is None or callable(self.curvature)):
            raise TypeError(f"curvature must be a function of (y, f), like the loss, not {self.curvature!r}.")
        if not (accepted := integer(1, MAX_OUTPUTS)).accepts(self.n_outputs):
            raise ValueError(f"n_outputs must be {accepted.words}, not {self.n_outputs!r}.")
        domains = (("domain", domain, _DOMAINS) for domain in (self.domains or {}).values())
        for argument, value, known in (("target", self.target, _DOMAINS), ("scope", self.scope, SCOPES), *domains):
            if value not in known:
                raise ValueError(f"There is no {argument} {value!r}. {suggestion(value, known)}")
        if not isinstance(self.link, str):
            object.__setattr__(self, "link", tuple(self.link))
        if not self.name:
            object.__setattr__(self, "name", getattr(self.fn, "__name__", type(self.fn).__name__))
        check_link(self.link, self.n_outputs, self.initial_params())

    def __call__(self, y: Any, f: Any, **named: Any) -> Any:
        """Evaluate `fn`, so that one loss can be used inside another."""
        return self.fn(y, f, **shaped_like(self.params, self.initial_params()) | named)

    def __repr__(self) -> str:
        return f"Loss({self.name})"

    @property
    def n_classes(self) -> float:
        """How many class numbers the target "class" allows."""
        count = len(self.initial_params()["cuts"]) + 1 if self.link == "ordinal" else self.n_outputs
        return count if count > 1 else np.inf

    @property
    def weighs_rows(self) -> bool:
        """Whether it couples rows, and takes their weights."""
        return self.scope != "row" and any(each.name == "sample_weight" for each in self._named_arguments())

    def initial_params(self) -> dict[str, Array]:
        """The starting parameters, as float64 arrays by path."""
        return by_path(self.params)

    def check(self, targets: Targets, where: str = "") -> None:
        """Refuse labels outside the domain, and columns or groups that do not fit the function."""
        if self.target != "extended":
            cure = 'Drop or fill that row, or let the loss read it: jb.Loss(fn, target="extended").'
            require_all(f"{where}y", targets.y, np.isfinite(targets.y), "must be finite", cure, targets.row_ids)
        self._check_domain(f"{where}y", targets.y, self.target, self.n_classes, targets.row_ids)
        self.check_columns(targets, where)

    def check_columns(self, targets: Targets, where: str = "") -> None:
        """The same, but for the labels."""
        if self.scope == "group" and targets.groups is None:
            raise ValueError(f'A loss with scope="group" needs {where}groups: a group label for each row.')
        if self.scope != "group" and targets.groups is not None:
            raise ValueError(
                f'{where}groups would be ignored by a loss with scope="{self.scope}". Use jb.Loss(fn, scope="group").'
            )
        self._check_names(list(targets.data), where)
        for name, domain in (self.domains or {}).items():
            if name in targets.data:
                self._check_domain(f"{where}data[{name!r}]", targets.data[name], domain, np.inf, targets.row_ids)

    def suit(self, rows: Dataset) -> Dataset:
        """The rows with only the targets that this loss reads."""
        return rows.with_targets(self.select(rows.targets))

    def select(self, targets: Targets) -> Targets:
        """Keep the columns and groups that this loss takes, give two classes its coding, and check the result."""
        y, data = targets.y, {name: column for name, column in targets.data.items() if self.takes(name)}
        if self.target == "signed" and np.isin(y, (0, 1)).all():
            y = 2 * y - 1
        elif self.target in ("binary", "boolean") and np.isin(y, (-1, 1)).all():
            y = (y + 1) / 2
        selected = targets._replace(y=y, data=data, groups=targets.groups if self.scope == "group" else None)
        self.check(selected)
        return selected

    def required_columns(self) -> list[str]:
        """The arguments of `fn` that only `data` can fill."""
        needed = (
            each for each in self._named_arguments() if each.default is each.empty and each.kind != each.VAR_KEYWORD
        )
        filled = [*(self.params or ()), *["sample_weight"] * self.weighs_rows]
        return [each.name for each in needed if each.name not in filled]

    def takes(self, name: str) -> bool:
        """Whether `fn` accepts an argument of this name."""
        return any(each.name == name or each.kind == each.VAR_KEYWORD for each in self._named_arguments())

    def _named_arguments(self) -> list[inspect.Parameter]:
        signature = inspect.signature(self.fn, annotation_format=Format.FORWARDREF)
        if signature.return_annotation in (Loss, "Loss"):
            raise TypeError(f"{self.name} makes a loss, so call it first: jb.losses.{self.name}(...).")
        try:
            filled = signature.bind_partial(None, None).arguments
        except TypeError:
            raise TypeError(f"The loss must take (y, f) first, but {self.name} takes {signature}.") from None
        return [
            each
            for each in signature.parameters.values()
            if each.name not in filled and each.kind != each.VAR_POSITIONAL
        ]

    def _check_domain(self, name: str, values: Array, domain: str, n_classes: float, row_ids: Array | None) -> None:
        allowed, words = _DOMAINS[domain]
        rule = f"must be {words.format(last=n_classes - 1)} for the loss {self.name}"
        require_all(name, values, allowed(values, n_classes), rule, "Recode it, or choose another loss.", row_ids)

    def _check_names(self, columns: list[str], where: str) -> None:
        if both := set(columns) & set(self.params or ()):
            raise ValueError(f"{sorted(both)} are in both data and params. Give each name to one of them.")
        for name in [*columns, *(self.params or ()), *(self.domains or ())]:
            if not self.takes(name):
                names = [each.name for each in self._named_arguments()]
                cure = suggestion(name, names) if names else f"Add it: def loss(y, f, {name})."
                raise ValueError(
                    f"{where}data, params or domains has {name!r}, but the loss takes no such argument. {cure}"
                )
        for name in self.required_columns():
            if name not in columns:
                holder = "Give eval_set as a jb.Dataset with" if where else "Pass"
                raise ValueError(
                    f"The loss takes {name!r}, which is not in {where}data. {holder} data={{{name!r}: column}}."
                )


def as_loss(loss: Loss | Callable[..., Any]) -> Loss:
    """Wrap a bare function."""
    return loss if isinstance(loss, Loss) else Loss(loss)


def loss_for(given: Loss | Callable[..., Any], model: Any) -> Loss:
    """The loss of a fitted model. A bare function gets that model's outputs, link and learned parameters."""
    if not hasattr(model, "param_history"):
        raise TypeError(f"This needs a jb.Model, not {type(model).__name__}. An estimator has its own in .model_.")
    if not isinstance(loss := given, Loss):
        loss = Loss(given, n_outputs=model.n_outputs, link=model.link, params=model.params)
    if loss.n_outputs != model.n_outputs:
        raise ValueError(f"The model has {model.n_outputs} outputs but the loss has {loss.n_outputs}. They must agree.")
    if (names := loss.initial_params().keys()) != model.flat_params.keys():
        raise ValueError(f"The model learned the params {sorted(model.flat_params)}, but the loss has {sorted(names)}.")
    return loss
