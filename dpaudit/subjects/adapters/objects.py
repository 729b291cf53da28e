"""A learner from an ordinary object that chooses one action and observes one round."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from dpaudit.errors import name_of
from dpaudit.subjects.adapters.seeding import refuse_fixed_seeds
from dtol.protocols import as_feedback, feedback_of

_SEED_NAMES = ("seed", "random_state")
_SUPPLIED = ("n_actions", "horizon", "rng", *_SEED_NAMES)
_N_SEEDS = 2**32  # The most that RandomState takes.

Observe: TypeAlias = Callable[[Any, int, Any], Any]


class Replicas(NamedTuple):
    """Each object's two steps, as `choose()` and `observe(action, losses)`."""

    agents: list[Any]
    choose: Callable[[Any, Generator], Any]
    observe: Callable[[Any, int, Any, Generator], Any]


@dataclass(frozen=True, repr=False)
class ObjectLearner:
    """Runs one fresh object for each replica."""

    make: Callable[..., Any]
    choose: str | Callable[[Any], Any]
    observe: str | Observe
    name: str
    feedback: str

    def __repr__(self) -> str:
        return self.name

    def init(
        self, n_replicas: int, n_actions: int, horizon: int | None, rng: Generator
    ) -> Replicas:
        def build(seed: int) -> Any:
            known = {"n_actions": n_actions, "horizon": horizon, "rng": rng}
            return self.make(**{name: known.get(name, seed) for name in self._wanted})

        # A lone replica is a deployment or a single play: a fixed seed is its owner's choice.
        if n_replicas > 1:
            refuse_fixed_seeds(build, self.name)
        agents = [build(seed) for seed in rng.integers(_N_SEEDS, size=n_replicas).tolist()]
        return Replicas(agents, self._chooser(agents[0]), self._observer(agents[0]))

    def act(self, state: Replicas, t: int, rng: Generator) -> NDArray[Any]:
        return np.array([state.choose(agent, rng) for agent in state.agents])

    def update(
        self,
        state: Replicas,
        t: int,
        actions: NDArray[Any],
        losses: NDArray[np.float64],
        rng: Generator,
    ) -> Replicas:
        # Ordinary code keeps or edits the vector it is handed, so each object gets its own.
        rows = losses.copy()
        for agent, action, row in zip(state.agents, actions.tolist(), rows, strict=True):
            state.observe(agent, action, row, rng)
        return state

    @cached_property
    def _wanted(self) -> tuple[str, ...]:
        return _supplied_parameters(self.make)

    def _chooser(self, sample: Any) -> Callable[[Any, Generator], Any]:
        choose = self.choose
        if not isinstance(choose, str):
            return lambda agent, rng: choose(agent)
        if _method_takes_rng(sample, choose, "choose"):
            return lambda agent, rng: getattr(agent, choose)(rng=rng)
        return lambda agent, rng: getattr(agent, choose)()

    def _observer(self, sample: Any) -> Callable[[Any, int, Any, Generator], Any]:
        observe = self.observe
        if not isinstance(observe, str):
            return lambda agent, action, row, rng: observe(agent, action, row)
        takes_rng = _method_takes_rng(sample, observe, "observe")
        roles = _bandit_roles(getattr(sample, observe)) if self.feedback == "bandit" else ["loss"]

        def call(agent: Any, action: int, loss: Any, rng: Generator) -> None:
            seen = 1 - loss if "reward" in roles else loss
            values = [action if role == "action" else seen for role in roles]
            getattr(agent, observe)(*values, **({"rng": rng} if takes_rng else {}))

        return call


def from_object(
    make: Callable[..., Any],
    *,
    choose: str | Callable[[Any], Any] = "choose",
    observe: str | Observe = "observe",
    feedback: str | None = None,
) -> ObjectLearner:
    """A learner that builds a fresh object with `make` for every run.

    `make` is a class or a function. It is handed, by name, those of `n_actions`, `horizon`, `rng`
    (a Generator) and `seed` or `random_state` (an integer) that it takes. A partial keeps its own.

    `choose` names a method that returns the round's action, and `observe` one that takes the
    round's loss vector; either may also take `rng`. For any other shape pass functions:
    `choose(obj)` and `observe(obj, action, losses)`.

    With `feedback="bandit"`, given here or set on the class, only the played action's loss is
    handed on. The method may then be `observe(loss)` or `observe(action, loss)`, and a parameter
    that is named `reward` gets 1 - loss.
    """
    if not callable(make):
        raise TypeError(
            "from_object needs a class, or a function that builds a fresh object for each run, "
            f"got {make!r}"
        )
    for keyword, step in (("choose", choose), ("observe", observe)):
        if not isinstance(step, str) and not callable(step):
            raise TypeError(f"{keyword} must be a method's name or a function, got {step!r}")
    _supplied_parameters(make)
    cls = _unwrapped(make)
    feedback = feedback_of(cls) if feedback is None else as_feedback(feedback)
    return ObjectLearner(make, choose, observe, name_of(cls), feedback)


def _bandit_roles(method: Callable[..., Any]) -> list[str]:
    """Whether each argument of a bandit's `observe` is the "action", its "loss" or its "reward"."""
    names = [
        name
        for name, parameter in inspect.signature(method).parameters.items()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        and (parameter.default is parameter.empty or "loss" in name or "reward" in name)
        and name != "rng"
    ]
    roles = ["reward" if "reward" in n else "loss" if "loss" in n else "action" for n in names]
    if roles in (["action"], ["action", "action"]):
        roles[-1] = "loss"
    if len(roles) - roles.count("action") != 1 or len(roles) > 2:
        raise TypeError(
            f"a bandit's {method.__name__} takes (loss) or (action, loss), "
            f"not ({', '.join(names)}). "
            "Pass from_object(..., observe=lambda obj, action, loss: ...)"
        )
    return roles


def _unwrapped(make: Callable[..., Any]) -> Callable[..., Any]:
    return make.func if isinstance(make, partial) else make


def _supplied_parameters(make: Callable[..., Any]) -> tuple[str, ...]:
    supplied = []
    for name, parameter in inspect.signature(make).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if isinstance(make, partial) and name in make.keywords:
            continue
        if name in _SUPPLIED and parameter.kind is not parameter.POSITIONAL_ONLY:
            supplied.append(name)
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"{name_of(_unwrapped(make))} needs the argument {name!r}, and from_object "
                f"supplies only {', '.join(_SUPPLIED)}, by name. Wrap it: "
                "from_object(lambda n_actions, rng: ...)"
            )
    return tuple(supplied)


def _method_takes_rng(agent: Any, method: str, keyword: str) -> bool:
    if not callable(getattr(agent, method, None)):
        public = [name for name, _ in inspect.getmembers(type(agent), callable) if name[0] != "_"]
        raise TypeError(
            f"{type(agent).__name__} has no method {method!r}; pass from_object(..., {keyword}=) "
            f"one of {public}"
        )
    return "rng" in inspect.signature(getattr(agent, method)).parameters
