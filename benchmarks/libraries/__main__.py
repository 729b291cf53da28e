"""Audit and trace diffprivlib's tools and models and OpenDP's measurements, under both relations.

    python -m benchmarks.libraries [--out FOLDER] [NAME ...]

Each is audited on clean tables and, unless it fell there, on dirty ones. Where a violation only
shows that one input raises, the audit is made again with that exception ruled out.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from benchmarks.libraries import diffprivlib_cases
from benchmarks.libraries.cases import CHANGES
from benchmarks.libraries.examination import ALPHA, CASES, examine
from benchmarks.tables import chosen, parser_for, print_header, print_row


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, help="write each row's witnesses and ledgers here")
    parser.add_argument("--share", type=float, default=1.0, help="multiplies each audit's runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if missing := diffprivlib_cases.uncovered():
        sys.exit(f"diffprivlib {version('diffprivlib')} has no case for {', '.join(missing)}")
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    names, everything = chosen(CASES, args.names), []
    print(f"diffprivlib {version('diffprivlib')}, OpenDP {version('opendp')}, alpha = {ALPHA:.2g}")
    titles = [f"{change}: {part}" for change in CHANGES for part in ("clean", "dirty", "trace")]
    print_header("Call", "Most runs", *titles, "CPU s")
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        submit = partial(pool.submit, examine, share=args.share, seed=args.seed)
        rows = {name: [submit(name, change) for change in CHANGES] for name in names}
        for name, futures in rows.items():
            row = [future.result() for future in futures]
            cells = [cell for found in row for cell in (found.clean, found.dirty, found.traced)]
            most = round(args.share * CASES[name].samples)
            print_row(name, f"{most:,}", *cells, round(sum(found.seconds for found in row)))
            everything += row
            if args.out:
                details = "\n\n".join(text for found in row for text in found.details)
                (args.out / f"{name}.txt").write_text(f"{details}\n", encoding="utf-8")
    audits, runs, seconds = (
        sum(getattr(found, total) for found in everything)
        for total in ("audits", "runs", "seconds")
    )
    print(f"\n{audits} audits, {runs:,} runs, {seconds:.0f} s of CPU time")
    if errors := [found.error for found in everything if found.error]:
        sys.exit("\n\n".join(errors))


if __name__ == "__main__":
    main()
