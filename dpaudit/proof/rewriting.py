"""Terms that a proof can take for something plainer, if nothing else sees what they are made of.

One is Laplace noise from its inverse distribution function. The other is a row of a stream, clipped
to a norm: that is a multiple of another legal row.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from dpaudit.proof.differences import Differences
from dpaudit.proof.moves import root
from dpaudit.proof.needs import forms_of
from dpaudit.tracing.laws import LAPLACE, UNIFORM, Draw
from dpaudit.tracing.record import regions
from dpaudit.tracing.record.path import Affine, Choice, Path, Term
from dpaudit.tracing.record.symbols import HALF, ZERO, Symbols, symbol
from dpaudit.tracing.record.tree import Stage, Tree
from dpaudit.tracing.stops import TooLarge

_Rewrite = tuple[dict[int, Affine], set[int]]
"""What some terms become, and the draws or entries that may then be seen through those alone."""


def rewritten(tree: Tree, differences: Differences) -> Tree:
    """A tree whose bound over these differences is one for this tree too."""
    symbols, forms = tree.symbols, {form for leaf in tree.leaves for form in forms_of(leaf.path)}
    terms = symbols.terms_in(*forms)
    found = [*_laplace_noises(terms, symbols), *_clipped_rows(terms, symbols, differences)]
    stops = {i for values, _ in found for i in values}
    seen, queue = set[int](), [i for form in forms for i in form.terms] if found else []
    for i in queue:
        if i not in seen and i not in stops and (term := symbols.term(i)):
            queue += [j for argument in term.arguments for j in argument.terms]
        seen.add(i)
    sources = [i for values, hidden in found if not seen.isdisjoint(values) for i in hidden]
    if not sources or len(set(sources)) < len(sources) or not seen.isdisjoint(sources):
        return tree
    values = {i: value for own, _ in found for i, value in own.items()}
    return with_paths(tree, lambda path: with_values(path, values))


def with_values(path: Path, values: dict[int, Affine]) -> Path:
    """With forms in the place of some symbols."""
    symbols: Any = path.symbols

    def new(form: Any) -> Any:
        return symbols.substituted(form, values, once=True) if type(form) is Affine else form

    return replace(
        path,
        constraints=tuple(row._replace(form=new(row.form)) for row in path.constraints),
        choices={k: Choice(tuple(map(new, c[0])), *c[1:]) for k, c in path.choices.items()},
        output=tuple(piece._replace(value=new(piece.value)) for piece in path.output),
    )


def with_paths(tree: Tree, new_path: Callable[[Path], Path]) -> Tree:
    stages = {stage: Stage(stage.start) for stage in tree.stages}
    for old, stage in stages.items():
        for leaf in old.leaves:
            following = leaf.following and stages[leaf.following]
            stage.leaves.append(replace(leaf, path=new_path(leaf.path), following=following))
    return replace(tree, stages=list(stages.values()))


def _laplace_noises(terms: list[int], symbols: Symbols) -> Iterator[_Rewrite]:
    """Each half of a uniform draw's range gives `log(w)` of a uniform `w`, with opposite signs."""
    for index in terms:
        draws = symbols.draws[index]
        if symbols.data[index] or [*map(symbols.law, draws)] != [UNIFORM]:
            continue
        if symbols.term(index, "product", "where"):
            (u,), halves = draws, []
            with suppress(TooLarge):
                halves = list(islice(regions.cases((), [symbol(index)], symbols), 3))
            factors = [_log_factor(rows, form, u, symbols) for rows, (form,) in halves]
            if len(factors) == 2 and factors[0] and factors[0] == -factors[1]:
                noise = symbols.draw(index, Draw(LAPLACE, symbols[u].site))  # type: ignore[union-attr]
                yield {index: symbol(noise) * abs(factors[0])}, {u}


def _log_factor(rows: regions.Rows, form: Affine, u: int, symbols: Symbols) -> Any:
    """`k`, if the form is `k * log(w)`, where `w` goes from 0 to 1 over half the range of `u`."""
    factor, term = _lone(form, symbols, "log")
    if term is None or form.constant:
        return ZERO
    w, (low, high) = term.arguments[0], regions.bounds(symbol(u), rows, symbols)
    if any(other.terms.keys() != {u} for other in (w, *(row.form for row in rows))):
        return ZERO
    ends = {w.constant + w.terms[u] * end for end in (low, high)}
    return factor if high - low == HALF and ends == {0, 1} else ZERO


def _clipped_rows(
    terms: list[int], symbols: Symbols, differences: Differences
) -> Iterator[_Rewrite]:
    """Vectors of one row that are no longer than a multiple of a legal row, as that multiple.

    Each is some forms times one factor: a constant over their norm at most, or a bounded one if
    they are the row's own entries. Two of one row need not move alike, so `rewritten` takes one.
    """
    width, ball = differences.width, differences.balls[0]
    vectors: dict[tuple[int, Affine], dict[int, Affine]] = defaultdict(dict)
    for index in terms if ball.norm == "l2" and differences.is_of_rows else ():
        rows = {entry // width for entry in symbols.data[index]}
        term = symbols.term(index, "product")
        if term and len(rows) == 1 and not symbols.draws[index]:
            for entry, factor in (term.arguments, term.arguments[::-1]):
                vectors[min(rows), factor][index] = entry
    for (row, factor), entries in vectors.items():
        own, vector = range(row * width, (row + 1) * width), list(entries.values())
        least, most = symbols.range(factor)
        directions, sizes = zip(*map(_direction, vector), strict=True)
        if least < 0 or len({*directions}) < len(vector):
            continue
        share = _over_the_norm(factor, vector, symbols) / (ball.radius / 2)
        if {*directions} <= {*map(symbol, own)}:
            share = min(share, most * max(sizes))
        if share < math.inf and len(vector) <= width and symbols.data_in(factor):
            yield {index: symbol(i) * share for index, i in zip(entries, own, strict=False)}, {*own}


def _direction(form: Affine) -> tuple[Affine, Any]:
    """The same for all multiples of a form; and the size of this one."""
    lead = form.terms[min(form.terms)]
    return form * (1 / lead), abs(lead)


def _over_the_norm(form: Affine, vector: list[Affine], symbols: Symbols) -> Any:
    """A number `c` such that the form is at most `c` over the norm of the vector."""
    a, term = _lone(form, symbols, "min", "exp")
    if term is None or form.constant or a <= 0:
        return math.inf
    if term.function == "min":
        return a * min(_over_the_norm(inner, vector, symbols) for inner in term.arguments)
    power, log = _lone(exponent := term.arguments[0], symbols, "log")
    if log is None or exponent.constant or power != -1:
        return math.inf
    norms = _norms_in(log.arguments[0], vector, symbols)
    return a / norms if norms else math.inf


def _norms_in(form: Affine, vector: list[Affine], symbols: Symbols) -> Any:
    """A number `k` such that the form is at least `k` times the norm of the vector; or else 0."""
    a, term = _lone(form, symbols, "max", "sqrt")
    if term is None or form.constant < 0 or a <= 0:
        return ZERO
    if term.function == "max":
        return a * max(_norms_in(inner, vector, symbols) for inner in term.arguments)
    rest, weights = term.arguments[0], dict[Affine, Any]()
    for i, weight in rest.terms.items():
        square = symbols.term(i, "product")
        if square and weight > 0 and square.arguments[0] == square.arguments[1]:
            direction, size = _direction(square.arguments[0])
            weights[direction], rest = weight * size**2, rest - symbol(i) * weight
    least = min(
        weights.get(direction, ZERO) / size**2 for direction, size in map(_direction, vector)
    )
    return a / root(1 / least) if least and symbols.range(rest)[0] >= 0 else ZERO


def _lone(form: Affine, symbols: Symbols, *functions: str) -> tuple[Any, Term | None]:
    """The form's only symbol with its coefficient, if that is a term of one of these functions."""
    if len(form.terms) != 1:
        return ZERO, None
    ((index, a),) = form.terms.items()
    return a, symbols.term(index, *functions)
