"""Every training setting, with its default, range and meaning, declared once."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from jaxboost.errors import FitError, refuse_tracer, suggestion

MAX_BINS = 2**22


class Range(NamedTuple):
    """The values that a setting accepts, in words and as a test."""

    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Range) -> Range:
        return Range(f"{self.words} or {other.words}", lambda value: self.accepts(value) or other.accepts(value))


def integer(low: int, high: float = math.inf) -> Range:
    """Whole numbers from `low` to `high`."""
    words = f"an integer ≥ {low}" if high == math.inf else f"an integer from {low} to {high:,}"
    return Range(words, lambda value: _is(Integral, value) and low <= value <= high)


def _is(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _one_of(*options: str) -> Range:
    return Range(" or ".join(f'"{option}"' for option in options), lambda value: _is(str, value) and value in options)


def _is_finite(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "iuf" and bool(np.isfinite(value).all())


_NONE = Range("None", lambda value: value is None)
_POSITIVE = Range("a number > 0", lambda value: _is(Real, value) and 0 < value < math.inf)
_NONNEGATIVE = Range("a number ≥ 0", lambda value: _is(Real, value) and 0 <= value < math.inf)
_SHARE = Range("a number in (0, 1]", lambda value: _is(Real, value) and 0 < value <= 1)
_LIST = Range("a list", lambda value: isinstance(value, Sequence | np.ndarray) and not _is(str, value))
_DICT = Range("a dict", lambda value: isinstance(value, Mapping))
_METHOD = Range("a method's name", lambda value: _is(str, value)) | Range("a generator function", callable)
_FLAG = Range("True or False", lambda value: isinstance(value, Integral | np.bool_))
_MESH = Range("a jax.sharding.Mesh", lambda value: type(value).__name__ == "Mesh" and hasattr(value, "devices"))
_AUTO = _one_of("auto")


_STEERED = {"jointly": 0, "warm_up": 0, "warm_calibration": 2, "pace": 2, "excess_h": 2, "calibration": 2}  # axes


def _is_steering(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        np.array(part, object).ndim == _STEERED.get(name)
        and (isinstance(part, bool) or _is_finite(part))
        and ("calibration" not in name or len(part) == 2)
        for name, part in value.items()
    )


def _setting(default: Any, accepted: Range, meaning: str, is_chosen: bool = False) -> Any:
    """One that `is_chosen` also accepts "auto", which is its `default` in a plain fit."""
    return field(default=default, metadata={"range": accepted, "meaning": meaning, "is_chosen": is_chosen})


@dataclass(frozen=True)
class Settings:
    """The keyword settings of `train` and the estimators, checked on construction."""

    method: str | Callable[..., Any] = _setting(
        "auto", _METHOD, "A [preset](methods.md#the-presets), a `jb.Method`, or [your own](write-a-method.md)."
    )
    n_estimators: int = _setting(100, integer(0), "Rounds of boosting. A number means one plain fit.", is_chosen=True)
    learning_rate: float | Callable[[int], float] = _setting(
        0.1,
        _POSITIVE | Range("a function", callable),
        "Multiplies every leaf. A function takes the index of the round, from 0.",
        is_chosen=True,
    )
    max_depth: int | None = _setting(6, integer(1) | _NONE, "Splits on the longest path of a tree.", is_chosen=True)
    max_leaves: int | None = _setting(
        None, integer(2) | _NONE, "Leaves per tree. When set, the best split is made first."
    )
    max_bin: int | None = _setting(
        256,
        integer(2, MAX_BINS - 1) | _NONE,
        "Bins per numeric column; 256 gives 255, so that a byte also holds missing values. "
        "None tries every gap between distinct values.",
    )
    reg_lambda: float | str = _setting(
        "auto",
        _NONNEGATIVE | _AUTO,
        "λ, the ridge on leaves. A number is absolute; auto is relative to the mean row's curvature.",
    )
    min_child_weight: float | str = _setting(
        "auto",
        _NONNEGATIVE | _AUTO,
        "The least H in a child. A number is absolute; auto is relative to the mean row's curvature.",
    )
    reg_alpha: float = _setting(0.0, _NONNEGATIVE, "α, the L1 penalty on leaves.")
    gamma: float = _setting(0.0, _NONNEGATIVE, "γ, the price of a leaf. XGBoost's `gamma` is twice this.")
    max_delta_step: float | None = _setting(None, _POSITIVE | _NONE, "The largest leaf, before the learning rate.")
    pruning: str = _setting(
        "post", _one_of("post", "pre"), "Remove splits that gain no more than γ after growing, or stop at the first."
    )
    subsample: float = _setting(1.0, _SHARE, "The share of rows drawn for each round.")
    colsample_bytree: float = _setting(1.0, _SHARE, "The share of columns drawn for each tree.")
    colsample_bynode: float = _setting(
        1.0, _SHARE, "The share of the tree's columns drawn for each node.", is_chosen=True
    )
    random_splits: float = _setting(
        0.0,
        Range("a number in [0, 1]", lambda value: _is(Real, value) and 0 <= value <= 1),
        "The share of nodes at which each numeric column offers only one random threshold, which gives smoother fits.",
        is_chosen=True,
    )
    intercept: Any = _setting(
        "auto",
        Range("a finite number (or one per output)", _is_finite) | _AUTO,
        "The starting raw score. auto is the loss's best constant, or zero for the discrete methods.",
    )
    multi_strategy: str = _setting(
        "one_output_per_tree",
        _one_of("one_output_per_tree", "multi_output_tree"),
        "With several outputs: a tree for each, or one tree with vector leaves.",
    )
    hessian: str = _setting(
        "diagonal", _one_of("diagonal", "full"), "With full, vector leaves solve the K×K Newton system."
    )
    monotone_constraints: Any = _setting(
        None,
        _DICT | _LIST | _NONE,
        "+1 or −1 by column name or index, or a list with 0 for the free columns. "
        "Give one for each raw output, or one for them all.",
    )
    interaction_constraints: Any = _setting(
        None, _LIST | _NONE, "Lists of columns that may share a path. A column in no list is used only alone."
    )
    categorical_features: Any = _setting(
        None, _LIST | _NONE, "Numeric columns to treat as categories, by name or index."
    )
    steering: Any = _setting(
        None,
        Range("a dict as in model.chosen", _is_steering) | _NONE,
        "What held-out rows taught `auto`, to [repeat it](choosing.md#repeating-a-fit) without them.",
    )
    random_state: int | None = _setting(
        0, integer(0) | _NONE, "Seeds the sampling of rows and columns. None draws a new seed."
    )
    n_jobs: int | None = _setting(
        None,
        Range("a non-zero integer", lambda value: _is(Integral, value) and value != 0) | _NONE,
        "Threads. None or −1 is every usable core. The model does not depend on it.",
    )
    verbose: bool | None = _setting(
        None, _FLAG | _NONE, "Show progress. None shows it for long fits on a terminal or in a notebook."
    )
    backend: str = _setting(
        "auto",
        _one_of("auto", "cpu", "jax"),
        "Numba on the CPU, or [JAX's devices](devices.md). auto is cpu, unless there is a mesh.",
    )
    mesh: Any = _setting(None, _MESH | _NONE, "The devices of the jax backend. None is all of `jax.devices()`.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, accepted = getattr(self, setting.name), setting.metadata["range"]
            refuse_tracer(setting.name, value)
            if not accepted.accepts(value):
                words = (accepted | _AUTO if setting.metadata["is_chosen"] else accepted).words
                raise ValueError(f"{setting.name} must be {words}, not {value!r}.")
        if self.steering and self.method != "auto":
            raise ValueError('steering would be ignored, since it is for method="auto". Leave it out.')
        if self.backend == "cpu" and self.mesh is not None:
            raise ValueError('backend="cpu" would ignore mesh. Use backend="jax".')

    @property
    def allows_calibration(self) -> bool:
        """A calibration would break a limit on the leaves, or move an intercept that the user has chosen."""
        return self.max_delta_step is None and isinstance(self.intercept, str)

    def rate_in(self, round_index: int) -> float:
        """The learning rate of one round."""
        if not callable(self.learning_rate):
            return self.learning_rate
        rate = np.asarray(self.learning_rate(round_index))[()]
        if not _POSITIVE.accepts(rate):
            raise FitError(f"learning_rate must give {_POSITIVE.words}, but gave {rate!r} for round {round_index}.")
        return float(rate)

    def values_per_leaf(self, n_outputs: int) -> int:
        """How many outputs share a tree."""
        return n_outputs if self.multi_strategy == "multi_output_tree" else 1


SETTING_NAMES = [setting.name for setting in fields(Settings)]
CHOSEN = [setting.name for setting in fields(Settings) if setting.metadata["is_chosen"]]
DEFAULTS = {setting.name: "auto" if setting.name in CHOSEN else setting.default for setting in fields(Settings)}
_OTHER_LIBRARIES = {
    "eta": "learning_rate",
    "num_boost_round": "n_estimators",
    "n_rounds": "n_estimators",
    "max_iter": "n_estimators",
    "num_leaves": "max_leaves",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "seed": "random_state",
    "nthread": "n_jobs",
    "n_threads": "n_jobs",
    "weights": "sample_weight",
    "base_margin": "offset",
    "base_score": "intercept",
}


def read_settings(given: Mapping[str, Any], also_known: Sequence[str] = ()) -> Settings:
    """Check keyword arguments. `also_known` names the caller's other arguments, for suggestions."""
    for name in given:
        if name not in SETTING_NAMES:
            hint = suggestion(_OTHER_LIBRARIES.get(name, name), [*SETTING_NAMES, *also_known])
            raise TypeError(f"There is no setting {name!r}. {hint}")
    left = left_to_choose(given)
    return Settings(**{name: value for name, value in given.items() if name not in left})


def left_to_choose(given: Mapping[str, Any]) -> list[str]:
    """The settings that are "auto" among these keyword arguments, or absent and so by default."""
    return [name for name in CHOSEN if _AUTO.accepts(given.get(name, "auto"))]
