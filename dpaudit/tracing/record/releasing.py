"""What an exact run makes of a form that the subject returns."""

from __future__ import annotations

from typing import Any

from dpaudit.tracing.record import regions
from dpaudit.tracing.record.deciding import Deciding
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.forms import Form
from dpaudit.tracing.symbolic.kinds import FLOATS, OpenKind, options_of

_TYPED = "The type of a returned number depends on the data. Return `float(...)` of it."


class Releasing(Deciding):
    """What the reader of outputs calls."""

    def _note_unseen(self, cell: Form) -> None:
        """A form does not tell all that a caller can: its type, and the sign of a zero.

        A proof that keeps the value need not keep those, so it is given what decides them too.
        """
        if type(kind := cell.kind) is OpenKind and kind.raw_site:
            self.stop(Untraceable(_TYPED, (kind.raw_site, "may give a number of either type")))
        if type(kind) is OpenKind and kind.contenders:
            self.behind_unseen += self._looked_at(list(map(self._current, kind.contenders)))
            self.unseen[self.n_released, "type"] = kind.history
        if options_of(cell.kind) & FLOATS and (sign := self.sign_of(cell, told=self.told_operands)):
            self.behind_unseen += self._looked_at(sign.forms)
            self.unseen[self.n_released, "sign"] = sign.history

    def release(self, cell: Form) -> Any:
        """A returned form is listed if it has few values, and else stays a form."""
        (form,) = self._looked_at([self.affine(cell)])
        self.n_released += 1
        self._note_unseen(cell)
        if not form.terms:  # No number stands for a zero of either sign.
            return form + 0 if (self.n_released, "sign") in self.unseen else self._cell(form)
        is_discrete = regions.is_discrete(form, self.symbols)
        if is_discrete and (count := self._count(form)) <= self._most_outputs:
            self._most_outputs //= max(int(count), 1)
            self.has_listed |= count > 1
            return self._listed(form)
        self._most_outputs *= not is_discrete
        return form + 0  # A new object for each place, which the reader counts.
