"""Splitting a function into what its fixed arguments decide, such as the order of the labels, and the rest."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal

from jaxboost.objective.jax_settings import on_host
from jaxboost.objective.replay import replay

_COSTLY = {"sort", "scan", "while"}  # nothing else repays a second compilation


def hoist(
    function: Callable[[Any, Any], Any], fixed: Any, varying: Any, most_numbers: int
) -> tuple[Callable[..., Any] | None, Callable[..., Any]]:
    """Return `prepare(fixed)`, or None if there is no need; and `finish(fixed, varying, prepared)`, for the results.

    An array of more than `most_numbers`, such as one of pairs of rows, is quicker worked out again than read.
    """
    with on_host():
        nested = jax.make_jaxpr(function)(fixed, varying)
        jaxpr: Any = jax.make_jaxpr(lambda *numbers: replay(nested, numbers, _apply))(
            *jax.tree.leaves((fixed, varying))
        )
    n_fixed = len(jax.tree.leaves(fixed))
    from_fixed, from_varying, hoisted = set(jaxpr.invars[:n_fixed]), set(jaxpr.invars[n_fixed:]), set()
    needed = _variables(jaxpr.outvars)
    for equation in jaxpr.eqns:
        operands = _variables(equation.invars)
        if equation.effects or not from_varying.isdisjoint(operands):
            from_varying.update(equation.outvars)
        elif not from_fixed.isdisjoint(operands):
            from_fixed.update(equation.outvars)
            if all(each.aval.size <= most_numbers for each in equation.outvars):
                hoisted.update(equation.outvars)
                continue
        needed += operands
    if not any(each.primitive.name in _COSTLY and each.outvars[0] in hoisted for each in jaxpr.eqns):
        return None, lambda fixed, varying, _: jax.tree.leaves(function(fixed, varying))
    kept = [each for each in dict.fromkeys(needed) if each in hoisted]

    def prepare(fixed: Any) -> list[Any]:
        found: dict[Any, Any] = {}

        def unless_varying(equation: Any, operands: list[Any]) -> list[Any]:
            is_varying = not from_varying.isdisjoint(equation.outvars)
            results = [None] * len(equation.outvars) if is_varying else _apply(equation, operands)
            found.update(zip(equation.outvars, results, strict=True))
            return results

        replay(jaxpr, [*jax.tree.leaves(fixed), *[None] * (len(jaxpr.invars) - n_fixed)], unless_varying)
        return [found[each] for each in kept]

    def finish(fixed: Any, varying: Any, prepared: list[Any]) -> list[Any]:
        known = dict(zip(kept, prepared, strict=True))

        def unless_hoisted(equation: Any, operands: list[Any]) -> list[Any]:
            is_hoisted = not hoisted.isdisjoint(equation.outvars)
            return list(map(known.get, equation.outvars)) if is_hoisted else _apply(equation, operands)

        return replay(jaxpr, jax.tree.leaves((fixed, varying)), unless_hoisted)

    return prepare, finish


def _apply(equation: Any, operands: list[Any]) -> list[Any]:
    results = equation.primitive.bind(*operands, **equation.primitive.get_bind_params(equation.params))
    return results if equation.primitive.multiple_results else [results]


def _variables(operands: list[Any]) -> list[Any]:
    return [each for each in operands if not isinstance(each, Literal)]
