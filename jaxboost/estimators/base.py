"""What the estimators share: parameters taken from `Settings`, and scikit-learn's conventions."""

import inspect
import io
import pickle
from annotationlib import Format
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

import jaxboost
from jaxboost import losses
from jaxboost.arrays import Array, TableLike
from jaxboost.backends.placement import require_one_process
from jaxboost.boosting.train import train
from jaxboost.data.dataset import Dataset, TransientDataset, read_columns
from jaxboost.data.folds import hold_out
from jaxboost.errors import suggestion
from jaxboost.estimators.plain_params import Unsaved, as_json, from_json
from jaxboost.model.files import FilePath, read_file, save
from jaxboost.model.model import Model
from jaxboost.objective.loss import Loss, as_loss
from jaxboost.settings import DEFAULTS

STOPPING = {"eval_metric": None, "early_stopping_rounds": None, "validation_fraction": 0.1, "cv": None}


def constructor(defaults: dict[str, Any]) -> Callable[..., None]:
    """Make an `__init__` with the explicit signature that scikit-learn reads. Only the first may be positional."""
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    parameters = [
        inspect.Parameter(name, kinds[index > 0], default=default)
        for index, (name, default) in enumerate(defaults.items())
    ]
    signature = inspect.Signature([inspect.Parameter("self", kinds[0]), *parameters])

    def __init__(self: Any, *args: Any, **given: Any) -> None:
        for name in given.keys() - defaults.keys():
            raise TypeError(f"{type(self).__name__} has no parameter {name!r}. {suggestion(name, defaults)}")
        vars(self).update(defaults | dict(list(signature.bind(self, *args, **given).arguments.items())[1:]))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__


def resolve_loss(given: Any, default: Loss) -> Any:
    """Look up a loss that is given by name, or not at all."""
    if isinstance(given, Unsaved):
        raise ValueError(f"The file held no code for the loss {given}. Give it back first: set_params(loss=...).")
    if not isinstance(given, str):
        return default if given is None else given
    if given not in losses.__all__:
        raise ValueError(f"There is no loss {given!r}. {suggestion(given, losses.__all__)}")
    make = getattr(losses, given)
    return (
        make(max(default.n_outputs, 2))
        if "n_classes" in inspect.signature(make, annotation_format=Format.FORWARDREF).parameters
        else make()
    )


class _CodeUnpickler(pickle.Unpickler):
    """Finds a public name even if its module has moved since the estimator was pickled."""

    def find_class(self, module: str, name: str) -> Any:
        is_public = module.startswith("jaxboost.") and name.split(".")[0] in jaxboost.__all__
        return attrgetter(name)(jaxboost) if is_public else super().find_class(module, name)


class BoostingEstimator(BaseEstimator):
    """Fits `model_`, a `jb.Model`."""

    model_: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Functions are pickled by value where they have no importable name, so that a lambda works."""
        state = super().__getstate__() | {"mesh": None}  # devices belong to one process
        code = {
            name: state[name]
            for name in ("loss", "method", "eval_metric", "learning_rate")
            if not isinstance(state.get(name), str | float | None)
        }
        return {name: value for name, value in state.items() if name not in code} | {"_code": cloudpickle.dumps(code)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        plain = {name: value for name, value in state.items() if name != "_code"}
        parameters = inspect.signature(type(self)).parameters.values()  # an older pickle lacks the newer ones
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        super().__setstate__(defaults | plain | _CodeUnpickler(io.BytesIO(state["_code"])).load())

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the total gain, shape (n_columns,)."""
        return self._fitted().feature_importances()

    @property
    def feature_names_in_(self) -> Array:
        """The training table's column names, shape (n_columns,), if it had any."""
        if (names := self._fitted().schema.names) is None:
            raise AttributeError("The training table had no column names.")
        return np.array(names, object)

    def apply(self, X: TableLike) -> Array:
        """Return each row's leaf in each tree, shape (n_rows, n_trees)."""
        return self._fitted().apply(X)

    def save(self, path: FilePath) -> None:
        """Write the fitted estimator as JSON, with its class labels. `jb.load` reads the file's model.

        The file holds no code. A parameter that is a function is saved only by its name.
        """
        own = {
            "kind": type(self).__name__,
            "params": {name: as_json(value) for name, value in self.get_params(deep=False).items()},
        }
        if hasattr(self, "classes_"):
            is_time = self.classes_.dtype.kind in "mM"
            labels = self.classes_.view(np.int64) if is_time else self.classes_
            own["classes"] = {"dtype": self.classes_.dtype.str, "labels": labels.tolist()}
        save(self._fitted(), path, estimator=own)

    @classmethod
    def load(cls, path: FilePath, **params: Any) -> Self:
        """Read what `save` wrote. It predicts as it is. To fit it again, give any functions back as `params`."""
        model, content = read_file(path, Model)
        if (own := content.get("estimator", {})).get("kind") != cls.__name__:
            raise ValueError(f"The file holds a {own.get('kind', 'Model')}, not a {cls.__name__}. Load it as that.")
        estimator = cls(**{name: from_json(value) for name, value in own["params"].items()} | params)
        estimator.model_, estimator.n_features_in_ = model, model.schema.n_columns
        if "classes" in own:
            estimator.classes_ = np.array(own["classes"]["labels"], own["classes"]["dtype"])
        return estimator

    def get_metadata_routing(self) -> Any:
        """Request, without being told to, the columns and groups that the loss cannot do without."""
        request, loss = super().get_metadata_routing(), getattr(self, "loss", None)
        if callable(loss) or isinstance(loss, str):
            loss = as_loss(resolve_loss(loss, losses.squared()))
            columns = loss.required_columns()
            for name in [*columns, *["data"] * bool(columns), *["groups"] * (loss.scope == "group")]:
                if request.fit.requests.get(name) is None:
                    request.fit.add_request(param=name, alias=True)
        return request

    def _rows(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: Any,
        offset: Any,
        data: Any,
        groups: Any,
        keywords: dict[str, Any],
    ) -> Dataset:
        """The arguments of `fit`, whose other keywords are the loss's columns."""
        named = getattr(self, "offset", None)
        if named is not None and not any(isinstance(name, str) for name in np.array(named, object).flat):
            raise ValueError("The parameter offset names columns of X. Pass numbers to fit(X, y, offset=...).")
        for name, value in keywords.items():
            if name in DEFAULTS | STOPPING and np.shape(np.array(value, object))[:1] != np.shape(y)[:1]:
                raise TypeError(f"{name} is not an argument of fit. Set it with {type(self).__name__}({name}=...).")
            if isinstance(value, Model):
                raise TypeError(f"{name} is not an argument of fit. To go on from a model, pass init_model.")
        columns = read_columns(data) | keywords
        return TransientDataset(X, y, sample_weight, named if offset is None else offset, columns, groups)

    def _train(self, loss: Any, rows: Dataset, held_out: Any = None, **fixed: Any) -> Self:
        chosen = {name: value for name, value in self.get_params(deep=False).items() if name in DEFAULTS | STOPPING} | {
            name: value for name, value in fixed.items() if value is not None
        }
        for name in (name for name, value in self.get_params(deep=False).items() if isinstance(value, Unsaved)):
            raise ValueError(f"The file held no code for {name}. Give it back first: set_params({name}=...).")
        require_one_process(chosen, type(self).__name__)
        if isinstance(chosen["random_state"], np.random.RandomState):
            chosen["random_state"] = check_random_state(chosen["random_state"]).randint(2**31 - 1)
        share = chosen.pop("validation_fraction", None)
        if held_out is None and chosen.get("early_stopping_rounds") is not None:
            rows, held_out = map(rows.take, hold_out(rows, share, chosen["random_state"]))
        self.model_ = train(loss, rows, eval_set=held_out, **chosen)
        self.n_features_in_ = self.model_.schema.n_columns
        return self

    def _earlier_model(self, init_model: Any) -> Model | None:
        """A fitted estimator stands for its model."""
        return init_model._fitted() if isinstance(init_model, BoostingEstimator) else init_model

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self.model_
