"""Watches the subject's code as it runs, for what symbols alone would not show.

That is an exception that it catches, a module or builtin that leads out of sight, the head of a
loop, and which instructions ran at all.
"""

from __future__ import annotations

import _random
import builtins
import dis
import inspect
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache
from numbers import Number
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    MethodWrapperType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple, Protocol

from numpy.random import Generator, RandomState

from dpaudit.tracing.intercept.generators import TRACED
from dpaudit.tracing.intercept.reach import is_subjects_class, is_users_module
from dpaudit.tracing.record.instructions import (
    Identity,
    Loop,
    identities_in,
    loops_in,
    stores_in,
)
from dpaudit.tracing.record.tables import require_followed
from dpaudit.tracing.sites import Site, asker, here, is_importing, is_subjects, is_users, shown
from dpaudit.tracing.stops import Untraceable
from dpaudit.tracing.symbolic.interpreter import active


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FOLLOWED = _names(
    "__future__ abc array bisect builtins cmath collections contextlib copy dataclasses "
    "decimal enum fractions functools heapq itertools json logging math numbers operator "
    "random re statistics string struct types typing typing_extensions warnings diffprivlib "
    "dpaudit dtol joblib narwhals numpy pandas river scipy sklearn"
)
"""Libraries whose randomness is all in sight. A list of the others could never be complete."""
_GUARDED = _names("joblib logging narwhals pandas sklearn")
_CLOSED = re.compile(
    r"config|logging\.(?!(debug|info|warning|error|exception|critical|log|isEnabledFor)$)"
    r"|pandas\.core\.dtypes\.(common|inference)"
    r"|\.(dtypes?|select_dtypes|convert_dtypes|infer_objects|describe)$"
)
"""What the subject may not call of those: settings, which can hold state, and questions of type,
which a table of symbols answers as one of objects."""
_GENERATORS = (_random.Random, Generator, RandomState)
_NAMED = (Enum, FunctionType, type)
_WRAPPERS = (MethodWrapperType, WrapperDescriptorType)
_PRINTING = _names("__format__ __hash__ __repr__ __str__")
_IMPLIED = _names("_collections_abc _weakrefset codecs copyreg encodings reprlib weakref")
"""Python runs these for an operator or a builtin."""
_BUILTINS_OUT_OF_SIGHT = _names(
    "__builtins__ __import__ dir eval exec globals hash id input locals memoryview open vars"
)
_ATTRIBUTES_OUT_OF_SIGHT = _names(
    "_bit_generator _generator _source bit_generator cache_clear cache_info catch_warnings f_back "
    "filterwarnings gauss_next generate_state getcontext gi_frame handlers is_ is_not "
    "localcontext manager mro mtrand now printoptions random_raw seed_seq set_printoptions "
    "setbufsize setcontext seterr seterrcall simplefilter today"
)
_PLAIN_SPECIALS = _names(
    "__call__ __dict__ __getitem__ __init__ __len__ __main__ __name__ __post_init__ __setattr__"
)
"""Any other special attribute may tell a symbol from a number, or lead out of sight."""
_SPECIAL = re.compile(r"__[a-z]\w*__")
_BETWEEN_NAMES = re.compile(r"[.\[!:}]")
_EVENTS_OUT_OF_SIGHT = ("open", "os.", "subprocess.", "socket.", "ctypes.", "_thread.start")
_OUT_OF_SIGHT = "The subject may use randomness or state that is out of sight."


Raising = tuple[str, tuple[str, ...], Site]
"""The type and the text of an exception, and the subject's line at which it is first seen."""


def raising(error: BaseException) -> Raising:
    return type(error).__name__, tuple(a for a in error.args if type(a) is str), shown(here())[:1]


class Watcher(Protocol):
    def met(self, frame: FrameType, identities: list[Identity]) -> None:
        """Some code of the subject's runs for the first time."""

    def raised(self, error: BaseException, is_stated: bool) -> None:
        """An exception passes through the subject's code, from its own `raise` if `is_stated`."""

    def stores(self, holder: Any) -> None:
        """The user's code sets an attribute of this. None if it is unknown."""

    def looped(self, seen: dict[Any, Any], live: dict[str, Any]) -> None:
        """A `while` loop is at its head. `seen` is the watcher's own, until the loop is left."""


class _Code(NamedTuple):
    code: CodeType
    executed: set[int] | None
    loops: dict[int, Loop]
    stores: dict[int, list[str]]
    identities: dict[int, Identity]


class Watch:
    """`executed` holds the offsets that have run, for each function of the user's."""

    def __init__(self) -> None:
        self.executed: dict[CodeType, set[int]] = defaultdict(set)
        self._ignored: set[str] = set()
        self._guarded: set[str] = set()
        self._known: dict[int, _Code] = {}
        self._watcher: Watcher | None = None
        _listen_for_the_system()

    @property
    def n_executed(self) -> int:
        return sum(map(len, self.executed.values()))

    def taken(self) -> dict[CodeType, set[int]]:
        """What has been executed since this was last called."""
        found = {code: set(offsets) for code, offsets in self.executed.items() if offsets}
        for offsets in self.executed.values():
            offsets.clear()
        return found

    def has_met(self, code: CodeType) -> bool:
        return id(code) in self._known

    @contextmanager
    def watching(self, watcher: Watcher | None = None) -> Iterator[None]:
        outer, self._watcher = sys.gettrace(), watcher
        sys._getframe().f_trace_opcodes = True  # Python 3.12 gives no such events otherwise.
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(outer)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_filename in self._ignored:
            return None
        if code.co_filename in self._guarded or (
            id(code) not in self._known and not self._meet(frame)
        ):
            # Asked again, since `_meet` may have just found that the file is guarded.
            if code.co_filename in self._guarded and self._watcher and active():
                _require_open(frame)
            return None
        _, executed, loops, stores, identities = self._known[id(code)]
        watcher, seen = self._watcher, dict[int, dict[Any, Any]]()

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            offset = frame.f_lasti
            if event == "opcode":
                executed.add(offset)  # type: ignore[union-attr]
                if offset in stores and watcher:
                    watcher.stores(_named(frame, *stores[offset]))
                if offset in identities and watcher and (run := active()):
                    run.may_tell_ints |= _may_be_whole(identities[offset], frame)
            elif event == "line" and watcher:
                for head in [head for head in seen if not head <= offset <= loops[head].end]:
                    del seen[head]
                if loop := loops.get(offset):
                    live = {
                        k: v
                        for k, v in frame.f_locals.items()
                        if loop.live is None or k in loop.live
                    }
                    watcher.looped(seen.setdefault(offset, {}), live)
            elif event == "exception" and watcher and _is_an_error(argument[1]):
                watcher.raised(argument[1], dis.opname[code.co_code[offset]] == "RAISE_VARARGS")
            return on_event

        frame.f_trace = on_event
        frame.f_trace_lines, frame.f_trace_opcodes = bool(loops), executed is not None
        return on_event

    def _meet(self, frame: FrameType) -> bool:
        """Whether code that runs for the first time is the subject's, and so to be watched."""
        code, file = frame.f_code, frame.f_code.co_filename
        if _is_generated(code) or is_importing():
            return False
        if not is_subjects(file):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package.lstrip("_") in _FOLLOWED or package.startswith("namedtuple_"):
                (self._guarded if package in _GUARDED else self._ignored).add(file)
            elif self._watcher and active():
                # Python's own library calls into itself freely, as `logging` does into `os`.
                caller = asker(frame).f_code.co_filename
                if f"site-packages{os.sep}" in file or (
                    is_users(caller) and package not in _IMPLIED
                ):
                    active().stop(Untraceable(_OUT_OF_SIGHT, (here(), f"calls into `{package}`")))
            return False
        is_own, identities = is_users(file), dict(identities_in(code))
        if self._watcher:
            if is_own and (found := next(_out_of_sight(code, frame.f_globals), None)):
                site: Site = ((file, found[0]), *here()[1:])
                active().stop(Untraceable(_OUT_OF_SIGHT, (site, f"uses {found[1]}")))
            self._watcher.met(frame, [*identities.values()] if is_own else [])
        executed, stores = (self.executed[code], dict(stores_in(code))) if is_own else (None, {})
        self._known[id(code)] = _Code(code, executed, loops_in(code), stores, identities)
        return True


def _is_generated(code: CodeType) -> bool:
    """Whether a dataclass, a named tuple or one of SciPy's laws wrote it. It has no file."""
    is_named = code.co_qualname.startswith(("<module>", "__create_fn__", "_parse_args"))
    return code.co_filename == "<string>" and (is_named or "_tuple_new" in code.co_names)


def _named(frame: FrameType, variable: str = "", *attributes: str) -> Any:
    found = frame.f_locals.get(variable, frame.f_globals.get(variable))
    for name in attributes:
        found = inspect.getattr_static(found, name, None)
    return found


def _may_be_whole(identity: Identity, frame: FrameType) -> bool:
    if identity.kind is not None:
        return identity.kind is int
    kind = type(_named(frame, *identity.names))
    return kind is not object and not issubclass(kind, _NAMED)


def _require_open(frame: FrameType) -> None:
    if is_users(asker(frame).f_code.co_filename):
        name = frame.f_code.co_name
        if _CLOSED.search(f"{frame.f_globals.get('__name__')}.{name}"):
            active().stop(Untraceable(_OUT_OF_SIGHT, (here()[1:], f"calls `{name}`")))
    if active().is_symbolic and frame.f_globals.get("__name__", "").startswith("pandas."):
        require_followed(frame, active())


def _is_an_error(raised: Any) -> bool:
    return isinstance(raised, Exception) and not isinstance(raised, StopIteration)


def is_followed(value: Any) -> bool:
    """Whether a module, function or class is the user's, or of a library that is in sight."""
    if isinstance(value, ModuleType):
        module, name = value, value.__name__
        if name in ("builtins", "_random"):
            return False
    elif type(value) in _WRAPPERS:
        # A number's own `__ne__` answers a symbol with `NotImplemented`, which counts as true.
        return not issubclass(value.__objclass__, Number) or value.__name__ in _PRINTING
    elif isinstance(value, type) and issubclass(value, _GENERATORS):
        return issubclass(value, TRACED)
    elif type(value) in (FunctionType, BuiltinFunctionType) or isinstance(value, type):
        name = getattr(value, "__module__", None) or "builtins"
        module = sys.modules.get(name)  # type: ignore[assignment]
        is_own = is_subjects_class(value) if isinstance(value, type) else False
        if is_own or (type(value) is FunctionType and is_users(value.__code__.co_filename)):
            return True
        if name == "builtins" and value.__name__ in _BUILTINS_OUT_OF_SIGHT:
            return False
    else:
        return True
    return (
        name.partition(".")[0].lstrip("_") in _FOLLOWED
        or name == "__future__"
        or is_users_module(module)
    )


def sees_symbols(value: Any) -> bool:
    """Whether it is a builtin that tells a symbol from a number, and not its override."""
    return value is type or value is hasattr or value is getattr


def leads_out_of_sight(text: str) -> bool:
    """Whether it names such an attribute: alone, or as `attrgetter` and `format` take one."""
    names = set(_BETWEEN_NAMES.split(text)) - _PLAIN_SPECIALS
    return any(name in _ATTRIBUTES_OUT_OF_SIGHT or _SPECIAL.fullmatch(name) for name in names)


def named(name: str, *, is_text: bool) -> str:
    return f"the text {name!r}, which may name an attribute or a clock" if is_text else f"`{name}`"


def _out_of_sight(code: CodeType, namespace: dict[str, Any]) -> Iterator[tuple[int, str]]:
    for step in dis.get_instructions(code):
        name, line = step.argval, step.positions.lineno if step.positions else None
        if type(name) is not str:
            continue
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            is_builtin = name not in namespace and hasattr(builtins, name)
            is_unseen = (
                name in _BUILTINS_OUT_OF_SIGHT
                if is_builtin or name == "__builtins__"
                else not is_followed(namespace.get(name))
            )
        elif step.opname == "IMPORT_NAME":
            is_unseen = name in sys.modules and not is_followed(sys.modules[name])
        else:
            is_named = step.opname.startswith(("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST", "IMPORT"))
            # A probe sees what `.__class__` gives, but not what a function makes of that name.
            is_probed = name == "__class__" and step.opname != "LOAD_CONST"
            is_unseen = is_named and not is_probed and leads_out_of_sight(name)
            is_unseen |= name in ("raise", "call") and "errstate" in code.co_names
        if is_unseen:
            yield line or code.co_firstlineno, named(name, is_text=step.opname == "LOAD_CONST")


def globals_of(frame: FrameType) -> FunctionType:
    """A function that names the globals which a frame's code does."""
    cells = tuple(CellType() for _ in frame.f_code.co_freevars)
    return FunctionType(frame.f_code, frame.f_globals, closure=cells)


@cache
def _listen_for_the_system() -> Callable[..., None]:
    def listen(event: str, _: Any) -> None:
        run = active() if event.startswith(_EVENTS_OUT_OF_SIGHT) else None
        if run and run.is_exact and run.is_symbolic and not is_importing():
            run.stop(Untraceable(_OUT_OF_SIGHT, (here(), "uses a file, a thread or the system")))

    sys.addaudithook(listen)
    return listen
