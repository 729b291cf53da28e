"""Stand-ins for the samplers of libraries, which the tracer could not follow as they are written.

To add one, write a function of the imported module and of `replace(owner, name, new)`, and list it
in `STAND_INS`. It runs in the process of the trace, as soon as that module is imported. The new
sampler must have the law of the old one, and draw with a generator's own methods, such as
`laplace`. Replace as little as you can: whatever is replaced is no longer audited.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from inspect import getattr_static
from random import SystemRandom
from typing import Any

import numpy as np
from numpy.random import BitGenerator

from dpaudit.tracing.intercept.generators import REAL_NUMPY_GLOBAL, traced_twin, truncated_laplace
from dpaudit.tracing.intercept.overrides import drained, first_few, is_finite, total_as
from dpaudit.tracing.record.tables import admit_table
from dpaudit.tracing.symbolic.arrays import (
    TracedArray,
    cells_of,
    dtype_of,
    forms_in,
    has_forms,
    has_wild,
    holds_traced,
    is_traced,
    plain,
)
from dpaudit.tracing.symbolic.forms import Form, concrete, kind_of, signed, typed, untyped
from dpaudit.tracing.symbolic.interpreter import active, suspect
from dpaudit.tracing.symbolic.ufuncs import linear

Replace = Callable[[Any, str, Any], None]

_TAKING_CELLS = ("pandas.", "dpaudit.outputs.", "dpaudit.tracing.symbolic.")


def _trace_held_generator(owner: type, replace: Replace) -> None:
    """SciPy's distributions hold on to NumPy's global generator."""

    def get(self: Any) -> Any:
        held = vars(self)["_random_state"]
        return traced_twin(held) or held

    replace(
        owner,
        "_random_state",
        property(get, lambda self, new: vars(self).update(_random_state=new)),
    )


def _scipy(module: Any, replace: Replace) -> None:
    """SciPy makes one integer an `int`, so a single draw is taken from an array of one."""
    original, original_ppf = module.rv_generic.rvs, module.rv_continuous.ppf

    def rvs(self: Any, *arguments: Any, **options: Any) -> Any:
        if active() is None:
            return original(self, *arguments, **options)
        is_discrete = options.get("discrete", False)
        if holds_traced(loc := options.get("loc", 0)) and np.shape(loc) in (
            (),
            options.get("size"),
        ):
            if is_discrete and dtype_of(loc).kind == "f":
                suspect("gives a law of whole numbers a `loc` that SciPy may cut to one")
            return options.pop("loc") + rvs(self, *arguments, **options)
        parameters = {k: v for k, v in options.items() if k not in ("random_state", "discrete")}
        is_single = self._parse_args_rvs(*arguments, **parameters)[-1] == ()
        if is_single and len(arguments) <= self.numargs + 2 - is_discrete:
            drawn = original(self, *arguments, **{**options, "size": 1})[0]
            return drawn.item() if is_discrete else drawn
        return original(self, *arguments, **options)

    def ppf(self: Any, q: Any, *arguments: Any, **options: Any) -> Any:
        """The inverse CDF of a uniform draw, which SciPy would store in a real array."""
        if is_traced(q) and not holds_traced([*arguments, *options.values()]):
            shapes, loc, scale = self._parse_args(*arguments, **options)
            if not shapes and np.all(np.greater(scale, 0)) and np.all((q > 0) & (q < 1)):
                return np.multiply(self._ppf(q), scale) + loc
        return original_ppf(self, q, *arguments, **options)

    replace(module.rv_generic, "rvs", rvs)
    replace(module.rv_continuous, "ppf", ppf)
    _trace_held_generator(module.rv_generic, replace)


def _scipy_special(module: Any, replace: Replace) -> None:
    """These turn their argument into a real array first."""

    def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
        return np.log(np.sum(np.exp(a) if b is None else b * np.exp(a), axis, keepdims=keepdims))

    def log_softmax(x: Any, axis: Any = None) -> Any:
        return x - logsumexp(x, axis, keepdims=True)

    def softmax(x: Any, axis: Any = None) -> Any:
        return np.exp(log_softmax(x, axis))

    def in_exact_runs(rule: Callable[..., Any], original: Callable[..., Any]) -> Any:
        def function(x: Any, *arguments: Any, **options: Any) -> Any:
            if holds_traced(x) and has_forms(cells := cells_of(x)) and active().is_exact:
                return rule(TracedArray(cells), *arguments, **options)
            return original(plain(x), *arguments, **options)

        return function

    for rule in (logsumexp, log_softmax, softmax):
        replace(module, rule.__name__, in_exact_runs(rule, getattr(module, rule.__name__)))


def _scipy_linalg(module: Any, replace: Replace) -> None:
    """A matrix mechanism solves for its noise, which is linear in the right-hand side."""

    def solver(original: Any) -> Any:
        def solve(a: Any, b: Any, *arguments: Any, **options: Any) -> Any:
            may_edit = (
                len(arguments) > 1 or options.get("overwrite_b") or options.get("overwrite_a")
            )
            if type(b) is not TracedArray or may_edit or has_wild(b.cells):  # SciPy raises for NaN.
                return original(a, b, *arguments, **options)
            matrix = plain(a)
            return linear(lambda side: original(matrix, side, *arguments, **options), b.cells)

        return solve

    for name in ("solve", "solve_triangular", "solve_toeplitz"):
        replace(module, name, solver(getattr(module, name)))


def _statistics(module: Any, replace: Replace) -> None:
    """These add up fractions, or call compiled code."""

    def averaging(original: Any, kind: type | None) -> Any:
        def mean(data: Any, *arguments: Any, **options: Any) -> Any:
            items, lazily = drained(data)
            kinds = {item.kind if type(item) is Form else None for item in items}
            is_simple = kinds in ({float}, {np.float64}) and all(map(is_finite, items))
            if arguments or options or not is_simple:
                return original(lazily or items, *arguments, **options)
            return typed(total_as(original, items) / len(items), kind or kinds.pop())

        return mean

    replace(module, "mean", averaging(module.mean, None))
    replace(module, "fmean", averaging(module.fmean, float))


def _counter(module: Any, replace: Replace) -> None:
    original = module.Counter.most_common

    def most_common(self: Any, n: int | None = None) -> Any:
        if n is None or not holds_traced(list(self.values())):
            return original(self, n)
        return first_few(True, n, self.items(), key=lambda item: item[1])

    replace(module.Counter, "most_common", most_common)


def _may_be_signed(cell: Any) -> bool:
    return bool(cell.origin) if type(cell) is Form else cell == 0 and bool(np.signbit(cell))


def _pandas(module: Any, replace: Replace) -> None:
    """A series holds noise as objects, which pandas would compare with the best so far."""

    def extreme(name: str) -> None:
        original = getattr(module.Series, name)

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            if arguments or options or not forms_in(self):
                return original(self, *arguments, **options)
            place = np.nanargmax if "max" in name else np.nanargmin
            index = int(place(TracedArray(self.to_numpy())))
            return {"idx": self.index[index], "arg": index}.get(name[:-3], self.iloc[index])

        replace(module.Series, name, method)

    def largest(name: str, sign: int) -> None:
        original = getattr(module.Series, name)

        def method(self: Any, n: int = 5, keep: str = "first") -> Any:
            if not forms_in(self) or keep != "first":
                return original(self.map(concrete).infer_objects(), n, keep)
            order = np.argsort(sign * TracedArray(self.to_numpy()), kind="stable")
            return self.iloc[plain(order[: max(n, 0)])]

        replace(module.Series, name, method)

    def mean(self: Any, *arguments: Any, **options: Any) -> Any:
        if arguments or options or not forms_in(self):
            return original_mean(self, *arguments, **options)
        return self.sum() / int(self.count())

    def clip(self: Any, lower: Any = None, upper: Any = None, **options: Any) -> Any:
        ends = [end for end in (lower, upper) if end is not None]
        is_simple = all(type(end) in (int, float) and end == end for end in ends)
        kinds = {form.kind for form in forms_in(self)}
        if options or kinds != {float} or not is_simple or ends != sorted(ends):
            return original_clip(self, lower, upper, **options)
        return self.map(lambda cell: untyped(np.clip(typed(cell, float), lower, upper)))

    def round_series(self: Any, decimals: Any = 0, *arguments: Any, **options: Any) -> Any:
        if not forms_in(self):
            return original_round(self, decimals, *arguments, **options)
        if arguments or options or set(map(kind_of, self)) != {float}:
            numbers = self.map(concrete).infer_objects()
            return original_round(numbers, decimals, *arguments, **options)
        return self.map(lambda cell: untyped(np.round(cell, decimals)))

    def round_frame(self: Any, decimals: Any = 0, *arguments: Any, **options: Any) -> Any:
        if forms_in(self) and type(decimals) is not int:
            self = self.map(concrete).infer_objects()
        rounded = original_frame_round(self, decimals, *arguments, **options)  # It skips objects.
        for place in range(self.shape[1]):
            if forms_in(column := self.iloc[:, place]):
                rounded.isetitem(place, column.round(decimals))
        return rounded

    def reducing(name: str) -> None:
        """pandas has ways of its own to the sign of a zero."""
        original = getattr(module.Series, name)

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            result = original(self, *arguments, **options)
            if type(result) is not Form or not any(map(_may_be_signed, cells := self.tolist())):
                return result
            own = Form(result.run, result.constant, result.terms, result.kind, result.is_wild)
            return signed(own, own.run, (name, repr((arguments, options))), *cells)

        replace(module.Series, name, method)

    def rebinding(owner: Any, name: str) -> None:
        """`frame += noise` becomes `frame = frame + noise`."""
        original = getattr(owner, name)

        def method(self: Any, other: Any) -> Any:
            if type(other) is not TracedArray or (run := active()) is None:
                return original(self, other)
            run.suspect("adds to a table in place: write `table = table + noise`")
            return NotImplemented

        replace(owner, name, method)

    def initialise(self: Any, *arguments: Any) -> None:
        original_init(self, *arguments)
        if (run := active()) is not None and run.is_exact:
            admit_table(self, run)

    def as_array(owner: Any) -> None:
        original = owner.__array__

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            asker = sys._getframe(1).f_globals.get("__name__", "")
            if not asker.startswith(_TAKING_CELLS) and forms_in(self):
                suspect("makes an array of a table, which holds symbols as objects")
            return original(self, *arguments, **options)

        replace(owner, "__array__", method)

    base = module.core.generic.NDFrame
    original_init, original_mean = base.__init__, module.Series.mean
    original_clip, original_round = module.Series.clip, module.Series.round
    original_frame_round = module.DataFrame.round
    replace(module.Series, "round", round_series)
    replace(module.DataFrame, "round", round_frame)
    replace(module.Series, "mean", mean)
    replace(module.Series, "clip", clip)
    replace(base, "__init__", initialise)
    for name in ("argmax", "argmin", "idxmax", "idxmin", "max", "min"):
        extreme(name)
    for name in ("max", "mean", "min", "sum"):
        reducing(name)
    largest("nlargest", -1)
    largest("nsmallest", 1)
    for owner in (module.Series, module.DataFrame):
        as_array(owner)
        rebinding(owner, "__iadd__")
        rebinding(owner, "__isub__")


def _diffprivlib(module: Any, replace: Replace) -> None:
    """The truncated and folded mechanisms call these, and are traced as they are written."""

    def generator(mechanism: Any) -> Any:
        """Without a seed, a mechanism draws from the operating system."""
        own = vars(mechanism)["_rng"]
        is_unseeded = isinstance(own, SystemRandom) or own is REAL_NUMPY_GLOBAL
        return np.random.RandomState() if is_unseeded and active() is not None else own

    def keep_generator(mechanism: Any, own: Any) -> None:
        vars(mechanism)["_rng"] = own

    def within_a_run(owner: Any, name: str, sampler: Callable[..., Any]) -> None:
        """The sampler gives `NotImplemented` where it would not have the original's law."""
        original = vars(owner)[name]

        def method(self: Any, *arguments: Any, **options: Any) -> Any:
            # A stand-in has the law of the original, but other values for a fixed seed.
            is_noise = active() and isinstance(getattr(self._rng, "_source", None), BitGenerator)
            # Only the library is known to give its private sampler fresh draws.
            asker = sys._getframe(1).f_globals.get("__name__", "")
            is_known = not name.startswith("_") or asker.startswith("diffprivlib.")
            own = sampler(self, *arguments, **options) if is_noise and is_known else NotImplemented
            return original.__get__(self)(*arguments, **options) if own is NotImplemented else own

        replace(owner, name, method)

    def standard_laplace(self: Any, *uniforms: Any) -> Any:
        return self._rng.laplace(size=np.shape(uniforms[0]) or None)

    def two_sided_geometric(self: Any, value: int) -> Any:
        self._check_all(value)
        if not self._scale < 0:
            return NotImplemented
        rng, p = self._rng, -math.expm1(self._scale)
        return typed(int(value) + (rng.geometric(p) - rng.geometric(p)), int)

    def laplace_within_bounds(self: Any, value: Any) -> Any:
        """The library redraws until the sum lies within them."""
        self._check_all(value)
        scale = self._scale = self._find_scale() if self._scale is None else self._scale
        value = max(min(plain(value), self.upper), self.lower)
        is_own = (
            getattr_static(self, "_laplace_sampler") is vars(module.Laplace)["_laplace_sampler"]
        )
        if not (is_own and 0 <= scale < math.inf and math.isfinite(value := np.float64(value))):
            return NotImplemented
        ends = self.lower - value, self.upper - value
        return value + (scale and truncated_laplace(self._rng, scale, *ends))

    def permute_and_flip(self: Any, value: None = None) -> Any:
        """It has the law of report noisy max with exponential noise (Ding et al., 2021)."""
        self._check_all(value)
        if len(self._probabilities) != len(self.utility) or np.max(self._probabilities) != 0:
            suspect("gives `PermuteAndFlip` utilities that have no greatest, as with a NaN")
            return NotImplemented
        index = int(np.argmax(self._probabilities + self._rng.exponential(size=len(self.utility))))
        return self.candidates[index] if self.candidates else index

    # With this, the Gaussian mechanisms need nothing more, since they call `standard_normal`.
    replace(module.DPMechanism, "_rng", property(generator, keep_generator))
    within_a_run(module.Laplace, "_laplace_sampler", standard_laplace)
    within_a_run(module.Geometric, "randomise", two_sided_geometric)
    within_a_run(module.LaplaceBoundedDomain, "randomise", laplace_within_bounds)
    within_a_run(module.PermuteAndFlip, "randomise", permute_and_flip)


STAND_INS: dict[str, Callable[[Any, Replace], None]] = {
    "scipy.stats._distn_infrastructure": _scipy,
    "scipy.stats._multivariate": lambda module, replace: _trace_held_generator(
        module.multi_rv_generic, replace
    ),
    "scipy.special": _scipy_special,
    "scipy.linalg": _scipy_linalg,
    "collections": _counter,
    "statistics": _statistics,
    "pandas": _pandas,
    "diffprivlib.mechanisms": _diffprivlib,
}
