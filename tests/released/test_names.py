"""Every line of interface.txt still holds. Anything may be added, and nothing taken away."""

import ast
import importlib
import inspect
import pkgutil
import typing
from functools import cache, reduce
from inspect import Parameter
from pathlib import Path

import numpy as np
import pytest

import dpaudit
import dtol

HERE = Path(__file__).parent
ANY_DEFAULT = ...
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


@cache
def examples():
    """An object of each kind that a user is handed, under its name in interface.txt."""
    losses, rng = np.array([[0, 1], [1, 0], [0, 1]]), np.random.default_rng(0)
    learner, bernoulli = dtol.RNMFTNL(1.0), dtol.Bernoulli([0.3, 0.6])
    options = {"samples": 1000, "rng": 0}
    result = dpaudit.audit(dtol.FollowTheLeader(), dpaudit.LossSequences(2, 2), 1.0, **options)
    reports = HERE / "samples" / "reports"
    with dtol.parallel.open_pool(None) as pool:
        pass
    private = "RNMFTNL Resampled RandomPrefix TreeAggregation Dartboard Elimination NoisyLeader"
    plain = "AdaHedge Hedge FollowTheLeader FollowThePerturbedLeader Leader Doubling"
    return {
        "result": result,
        "report": dpaudit.report.read_report(reports / "pairs.json"),
        "learner_report": dpaudit.report.read_report(reports / "ftl.json"),
        "test_report": dpaudit.report.read_report(reports / "test-gate.json"),
        "batched": dpaudit.batched(lambda x, rng, size: x),
        "factory": dpaudit.factory(dtol.Hedge),
        "check": dpaudit.testing.parametrize_with_checks([learner]).args[1][0].values[1],
        "LossSequences": dpaudit.LossSequences(2, 3),
        "Vectors": dpaudit.Vectors(2),
        "Records": dpaudit.Records([0, 1], 2),
        "Pairs": dpaudit.Pairs([(0, 1)]),
        **{name: getattr(dtol, name)(1.0) for name in private.split()},
        **{name: getattr(dtol, name)() for name in plain.split()},
        "EpochLearner": dtol.EpochLearner(dtol.Leader()),
        "dartboard_calibration": dtol.Dartboard(1.0).calibrate(16),
        "Bernoulli": bernoulli,
        "Beta": dtol.Beta([0.3, 0.6]),
        "Constant": dtol.Constant([0.3, 0.6]),
        "Replay": dtol.Replay(losses),
        "ResampledRows": dtol.ResampledRows(losses),
        "LiveRun": dtol.LiveRun(learner, 2, rng=rng),
        "Simulation": dtol.simulate(learner, bernoulli, 3, n_replicas=2, rng=0),
        "Comparison": dtol.Comparison.load(HERE / "samples" / "comparison"),
        "pool": pool,
    }


def find(path):
    root, *names = path.split(".")
    if root in ("dpaudit", "dtol"):
        return pkgutil.resolve_name(path)
    return reduce(getattr, names, examples()[root])


def parameters_of(function):
    """Its parameters, with those behind a typed `**options` spelled out."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        hint = parameter.annotation
        if parameter.kind is Parameter.VAR_KEYWORD and isinstance(hint, str):
            hint = eval(hint, inspect.unwrap(function).__globals__)
        if typing.get_origin(hint) is typing.Unpack:
            names = typing.get_args(hint)[0].__annotations__
            found += [Parameter(name, Parameter.KEYWORD_ONLY, default=...) for name in names]
        else:
            found.append(parameter)
    return found


def broken_calls(function, released):
    """The released parameters that `function` no longer takes as it did, and new required ones."""
    arguments = ast.parse(f"def f({released}): pass").body[0].args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    now = {parameter.name: parameter for parameter in parameters_of(function)}
    order = [name for name, parameter in now.items() if parameter.kind in POSITIONAL]
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in now.values())
    faults = [
        f"{argument.arg} is not argument {place}"
        for place, argument in enumerate(arguments.args)
        if order[place : place + 1] != [argument.arg]
    ]
    for argument, node in zip(
        arguments.args + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True
    ):
        parameter, default = now.pop(argument.arg, None), node and ast.literal_eval(node)
        if parameter is None:
            faults += [] if takes_any and default is ANY_DEFAULT else [f"{argument.arg} is gone"]
        elif parameter.kind is Parameter.POSITIONAL_ONLY:
            faults.append(f"{argument.arg} is no keyword")
        elif node and parameter.default is Parameter.empty:
            faults.append(f"{argument.arg} is required")
        elif node and default is not ANY_DEFAULT and parameter.default != default:
            faults.append(f"{argument.arg} defaults to {parameter.default!r}")
    variadic = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return faults + [
        f"{name} is new and required"
        for name, parameter in now.items()
        if parameter.default is Parameter.empty and parameter.kind not in variadic
    ]


def faults_of(line):
    if " exports " in line:
        module, names = line.split(" exports ")
        exported = importlib.import_module(module).__all__
        return [name for name in names.split() if name not in exported]
    if " has " in line:
        path, names = line.split(" has ")
        return [name for name in names.split() if not hasattr(find(path), name)]
    if " is a " in line:
        path, base = line.split(" is a ")
        return [] if issubclass(find(path), pkgutil.resolve_name(base)) else [base]
    path, _, released = line.removesuffix(")").partition("(")
    return broken_calls(find(path), released)


def released_lines():
    text = (HERE / "interface.txt").read_text(encoding="utf-8").replace("\n    ", " ")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize("line", released_lines(), ids=lambda line: line.split("(")[0].split()[0])
def test_the_line_still_holds(line):
    assert faults_of(line) == []


@pytest.mark.parametrize(
    ("function", "allowed"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a=0, b=1, c=2, *, new=3: None, True),
        (lambda b, a=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, /, b=1, *, c=2: None, False),
        (lambda a, b=5, *, c=2: None, False),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c: None, False),
        (lambda a, b=1, *, c=2, new: None, False),
    ],
)
def test_the_comparison_allows_additions_alone(function, allowed):
    assert (broken_calls(function, "a, b=1, *, c=2") == []) == allowed
