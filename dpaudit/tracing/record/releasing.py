"""What an exact run makes of a form that the subject returns."""

from __future__ import annotations

from typing import Any

from dpaudit.tracing.record import regions
from dpaudit.tracing.record.deciding import Deciding
from dpaudit.tracing.record.path import Affine
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.kinds import FLOATS, OpenKind, options_of

_TYPED = "The type of a returned number depends on the data. Return `float(...)` of it."
_SIGNED = "A returned 0 may be -0.0 on some inputs only. Return `int(...)` of it, or add 0.0."


class Releasing(Deciding):
    """What the reader of outputs calls."""

    def _note_unseen(self, cell: Form, form: Affine) -> None:
        """A form does not tell all that a caller can: its type, and the sign of a zero."""
        symbols = self.symbols
        # A shift of a draw beside a term keeps their sum, and not the term.
        is_shifted = any(map(symbols.law, form.terms))
        if type(kind := cell.kind) is OpenKind and kind.raw_site:
            self.stop(Untraceable(_TYPED, (kind.raw_site, "may give a number of either type")))
        if type(kind) is OpenKind and kind.contenders:
            # A proof that keeps the value need not keep the winner, so it is given these too.
            self.contenders += self._looked_at(list(map(self._current, kind.contenders)))
            self.unseen[self.n_released, "type"] = kind.history
        if options_of(cell.kind) & FLOATS and self._may_be_minus_zero(cell):
            if is_shifted and symbols.data_in(form):
                self.stop(Untraceable(_SIGNED))
            self.unseen[self.n_released, "sign"] = cell.sign_history, is_shifted and form

    def release(self, cell: Form) -> Any:
        """A returned form is listed if it has few values, and else stays a form."""
        (form,) = self._looked_at([self.affine(cell)])
        self.n_released += 1
        self._note_unseen(cell, form)
        if not form.terms:
            return self._cell(form)
        is_discrete = regions.is_discrete(form, self.symbols)
        if is_discrete and (count := self._count(form)) <= self._most_outputs:
            self._most_outputs //= max(int(count), 1)
            self.has_listed |= count > 1
            return self._listed(form)
        self._most_outputs *= not is_discrete
        rest = self.symbols.without_zeros(form)
        is_never_zero = self.symbols.is_atomless(rest) or self.symbols.is_positive(rest)
        # A new object for each place, which the reader counts.
        return (rest if is_never_zero and rest.terms else form) + 0
