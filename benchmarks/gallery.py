"""What the auditor finds unaided in online learners.

python -m benchmarks.gallery                                 both tables
python -m benchmarks.gallery --table gallery noise --seeds 3 broken learners and their twins
python -m benchmarks.gallery --table gallery --trace         led by the tracer, in 50,000 runs
python -m benchmarks.gallery --table bound                   RNM-FTNL's bound at both scales
"""

import math
from pathlib import Path
from statistics import median
from typing import Any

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
TRACED = {"trace": True, "samples": 50_000}
# The noise scale, and the true loss.
SCALES = [(1.0, 2.0), (2.0, 1.0)]


def audit_claim(planned: PlannedAudit, seed: int, **options: Any) -> dpaudit.AuditResult:
    """Audit as `dpaudit run` would, but with this seed and without a report."""
    return dpaudit.audit(
        load_subject(planned.source, planned.guarantee),
        build_relation(planned.source.neighbours or {}),
        **planned.keywords | {"rng": seed} | options,
    )


def _refuted(results: list[dpaudit.AuditResult]) -> str:
    return f"{sum(result.violated for result in results)} of {len(results)}"


def _median_bound(results: list[dpaudit.AuditResult]) -> str:
    return f"{median(result.epsilon_lower for result in results):.3f}"


def _runs(results: list[dpaudit.AuditResult]) -> list[float]:
    return [result.samples if result.violated else math.inf for result in results]


def gallery_table(filters: list[str], seeds: range, twin_seeds: range, **options: Any) -> None:
    claims, medians = {planned.name: planned for planned in plan_audits([GALLERY])}, []
    print_header("Bug", "K", "T", "Seeds refuted", "Median runs", "Most runs", "Twin refuted")
    for name in chosen((name for name in claims if not name.endswith("-twin")), filters):
        claim = claims[name].claim
        broken = [audit_claim(claims[name], seed, **options) for seed in seeds]
        twins = [audit_claim(claims[f"{name}-twin"], seed, **options) for seed in twin_seeds]
        medians.append(median(runs := _runs(broken)))
        print_row(
            *(claim.description, claim.neighbours["n_actions"], claim.neighbours["horizon"]),
            *(_refuted(broken), f"{medians[-1]:,.0f}", f"{max(runs):,}", _refuted(twins)),
        )
    print(f"\nThe median of the medians is {median(medians):,.0f} runs.")


def bound_table(seeds: range) -> None:
    print("\nRNM-FTNL, K = 8, T = 15, 1,000,000 runs")
    print_header("Noise scale", "True loss", "Median bound", "Least")
    for scale, truth in SCALES:
        learner = dtol.RNMFTNL(noise_scale=scale)
        results = [dpaudit.audit(learner, EIGHT_ACTIONS, 1.0, rng=seed) for seed in seeds]
        bounds = [result.epsilon_lower for result in results]
        print_row(scale, truth, _median_bound(results), f"{min(bounds):.3f}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--table", choices=["gallery", "bound"], help="only this table")
    parser.add_argument("--seeds", type=int, default=11, help="audits a row")
    parser.add_argument("--twin-seeds", type=int, default=1, help="audits of each sound twin")
    parser.add_argument("--trace", action="store_true", help="let the tracer lead the search")
    args = parser.parse_args()
    table = args.table or ("gallery" if args.names or args.trace else None)
    seeds, twin_seeds = (range(FIRST_SEED, FIRST_SEED + n) for n in (args.seeds, args.twin_seeds))
    if table in ("bound", None):
        bound_table(seeds)
    if table in ("gallery", None):
        gallery_table(args.names, seeds, twin_seeds, **TRACED if args.trace else {})


if __name__ == "__main__":
    main()
