"""What the auditor finds unaided in online learners.

python -m benchmarks.gallery                                 all three tables
python -m benchmarks.gallery --table gallery noise --seeds 3 broken learners and their twins
python -m benchmarks.gallery --table bound                   RNM-FTNL's bound at both scales
python -m benchmarks.gallery --table runs                    runs to refute a plain function
"""

from pathlib import Path
from statistics import median

from numpy import ndarray
from numpy.random import Generator

import dpaudit
import dtol
from benchmarks.tables import chosen, parser_for, print_header, print_row
from dpaudit.claim_files.planning import PlannedAudit, plan_audits
from dpaudit.claim_files.relations import build_relation
from dpaudit.subjects.loading import load_subject

FIRST_SEED = 1000
"""The search was tuned on lower seeds."""
GALLERY = Path(__file__).parents[1] / "audits" / "gallery"
EIGHT_ACTIONS = dpaudit.LossSequences(n_actions=8, horizon=15)
# The noise scale, and the true loss.
SCALES = [(1.0, 2.0), (2.0, 1.0)]


def audit_claim(planned: PlannedAudit, seed: int) -> dpaudit.AuditResult:
    """Audit as `dpaudit run` would, but with this seed and without a report."""
    return dpaudit.audit(
        load_subject(planned.source, planned.guarantee),
        build_relation(planned.source.neighbours or {}),
        **planned.keywords | {"rng": seed},
    )


def printed_rnm_ftnl(losses: ndarray, rng: Generator) -> list[int]:
    """RNM-FTNL at Laplace scale 1, one run a call, with nothing to tell the auditor its epochs."""
    horizon, n_actions = losses.shape
    actions = [int(rng.integers(n_actions))]
    while (played := len(actions)) < horizon:
        totals = losses[played // 2 : played].sum(axis=0)
        actions += [int((rng.laplace(size=n_actions) - totals).argmax())] * (played + 1)
    return actions[:horizon]


def _refuted(results: list[dpaudit.AuditResult]) -> str:
    return f"{sum(result.violated for result in results)} of {len(results)}"


def _median_bound(results: list[dpaudit.AuditResult]) -> str:
    return f"{median(result.epsilon_lower for result in results):.3f}"


def _runs(results: list[dpaudit.AuditResult]) -> tuple[str, str]:
    runs = [result.samples for result in results]
    return f"{median(runs):,.0f}", f"{max(runs):,}"


def gallery_table(filters: list[str], seeds: range, twin_seeds: range) -> None:
    claims = {planned.name: planned for planned in plan_audits([GALLERY])}
    print_header(
        *("Bug", "K", "T", "Seeds refuted", "Median bound", "Median runs", "Most runs"),
        *("Twin refuted", "Twin's bound"),
    )
    for name in chosen((name for name in claims if not name.endswith("-twin")), filters):
        claim = claims[name].claim
        broken = [audit_claim(claims[name], seed) for seed in seeds]
        twins = [audit_claim(claims[f"{name}-twin"], seed) for seed in twin_seeds]
        print_row(
            *(claim.description, claim.neighbours["n_actions"], claim.neighbours["horizon"]),
            *(_refuted(broken), _median_bound(broken), *_runs(broken)),
            *((_refuted(twins), _median_bound(twins)) if twins else ("", "")),
        )


def bound_table(seeds: range) -> None:
    print("\nRNM-FTNL, K = 8, T = 15, 1,000,000 runs")
    print_header("Noise scale", "True loss", "Median bound", "Least")
    for scale, truth in SCALES:
        learner = dtol.RNMFTNL(noise_scale=scale)
        results = [dpaudit.audit(learner, EIGHT_ACTIONS, 1.0, rng=seed) for seed in seeds]
        bounds = [result.epsilon_lower for result in results]
        print_row(scale, truth, _median_bound(results), f"{min(bounds):.3f}")


def runs_table(seeds: range) -> None:
    print("\nRNM-FTNL at scale 1 as a plain function, K = 8, T = 15, stopping early")
    print_header("Seeds refuted", "Median runs", "Most runs")
    results = [
        dpaudit.audit(printed_rnm_ftnl, EIGHT_ACTIONS, 1.0, stop_early=True, rng=seed)
        for seed in seeds
    ]
    print_row(_refuted(results), *_runs(results))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--table", choices=["gallery", "bound", "runs"], help="only this table")
    parser.add_argument("--seeds", type=int, default=10, help="audits a row")
    parser.add_argument("--twin-seeds", type=int, default=1, help="audits of each sound twin")
    args = parser.parse_args()
    table = args.table or ("gallery" if args.names else None)
    if table in ("bound", None):
        bound_table(range(args.seeds))
    if table in ("runs", None):
        runs_table(range(args.seeds))
    if table in ("gallery", None):
        gallery_table(args.names, range(args.seeds), range(args.twin_seeds))


if __name__ == "__main__":
    main()
