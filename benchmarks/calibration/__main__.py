"""Prints Markdown tables. Each figure is a mean over seeds, with its Monte Carlo standard error."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

from benchmarks.calibration import closed_loop, costs, course, estimates, looks, misleading, obedient, trials

PARTS = {
    "estimates": (estimates.report, 20),
    "looks": (looks.report, 60),
    "rises": (looks.report_rises, 30),
    "costs": (costs.report, 40),
    "plan": (closed_loop.report, 5),
    "misleading": (misleading.report, 20),
    "course": (course.report, 20),
    "all-off": (course.report_all_off, 50),
    "obedient": (obedient.report, 6),
    "trials": (trials.report, 60),
}
"""Each part, and its usual number of histories for a scenario."""


def main() -> None:
    """Run the parts asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--seeds", type=int, help="histories per scenario, in place of each part's usual number")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    os.environ.update(POLARS_MAX_THREADS="1", OPENBLAS_NUM_THREADS="1")  # One history per core.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for report, n_seeds in (PARTS[name] for name in arguments.only):
            report(pool.map, range(arguments.first_seed, arguments.first_seed + (arguments.seeds or n_seeds)))


if __name__ == "__main__":
    main()
