"""Running a traced function again, with a rule of one's own for each operation."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import jax

Rule = Callable[[Any, list[Any]], Sequence[Any]]  # an equation and its operands, to its results

_CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}


def own_name(equation: Any) -> str:
    """The primitive's, or that of a function with a derivative rule, if it is one of JAX's own."""
    if equation.primitive.name == "custom_jvp_call":
        name, _, place = str(equation.params["call_jaxpr"].debug_info.func_src_info).partition(" at ")
        if place.startswith(jax.__path__[0]):
            return f"jax.{name}"
    return equation.primitive.name


def replay(jaxpr: Any, arguments: Sequence[Any], rule: Rule, whole: Container[str] = ()) -> list[Any]:
    """Apply `rule` to each equation of a jaxpr, and of the functions that it calls, but for those named in `whole`."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*getattr(jaxpr, "consts", ()), *arguments], strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [variable.val if hasattr(variable, "val") else known[variable] for variable in variables]

    for equation in jaxpr.eqns:
        operands, params = read(equation.invars), equation.params
        if equation.primitive.name in _CALLS and own_name(equation) not in whole:
            results: Sequence[Any] = replay(params.get("call_jaxpr") or params["jaxpr"], operands, rule, whole)
        else:
            results = rule(equation, operands)
        known.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)
