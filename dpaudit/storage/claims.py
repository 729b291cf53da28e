"""A claim as plain data, under the names that flags and claim files give its parameters."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dpaudit.claims import ZCDP, Claim, GaussianDP, PrivacyProfile, RenyiDP, claim_of

_KINDS: dict[str, tuple[set[str], Callable[..., Claim]]] = {
    "pure": ({"epsilon"}, claim_of),
    "approximate": ({"epsilon", "delta"}, claim_of),
    "gaussian": ({"mu"}, GaussianDP),
    "zcdp": ({"rho"}, ZCDP),
    "renyi": ({"order", "epsilon"}, RenyiDP),
    "profile": ({"profile"}, lambda profile: PrivacyProfile(profile)),
}
CLAIM_KEYS = ("epsilon", "delta", "mu", "rho", "order", "profile")


def claim_table(claim: Claim) -> dict[str, Any]:
    """Its parameters. A profile is its points, so that reading it back runs no accountant.

    >>> claim_table(RenyiDP(2, 0.5))
    {'order': 2.0, 'epsilon': 0.5}
    """
    if isinstance(claim, PrivacyProfile):
        return {"profile": [list(point) for point in claim.points]}
    return dict(vars(claim))


def kind_of(keys: Iterable[str], prefix: str = "") -> str:
    """The kind of claim that has exactly these parameters. A message puts `prefix` before each."""
    given = set(keys)
    for kind, (parameters, _) in _KINDS.items():
        if given == parameters:
            return kind
    ways = "{0}epsilon (alone, with {0}delta or with {0}order), {0}mu, {0}rho or {0}profile"
    got = " and ".join(prefix + key for key in sorted(given))
    raise ValueError(f"state one claim: {ways.format(prefix)}" + (f"; got {got}" if got else ""))


def claim_from_table(table: Mapping[str, Any]) -> Claim:
    """The claim with these parameters, checked."""
    try:
        return _KINDS[kind_of(table)][1](**table)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def claim_to_json(claim: Claim) -> dict[str, Any]:
    table = claim_table(claim)
    return {"kind": kind_of(table), **table}


def claim_from_json(data: Mapping[str, Any]) -> Claim:
    table = {key: value for key, value in data.items() if key != "kind"}
    if data.get("kind") != kind_of(table):
        raise ValueError(f"a claim of the kind {data.get('kind')!r} has other parameters")
    return claim_from_table(table)
