"""Runs each section in a process of its own, and ends with one table of the ratios against the peers."""

import multiprocessing
import os
import platform
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from . import timing

TIMINGS = "derivation curvature compiled geodesics verification network pretrained attacks bundles importance audit scaling"
# These measure accuracy, and run only when named.
STUDIES = "indicators importance_study"


def main():
    known, ratios = f"{TIMINGS} {STUDIES}".split(), defaultdict(list)
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no section '{unknown.pop()}'; choose from {', '.join(known)}.")
    for section in sys.argv[1:] or TIMINGS.split():
        print(f"\n## {section} ({platform.machine()}, {os.cpu_count()} cores)\n", flush=True)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for comparison, ratio, case in pool.submit(timing.ratios_of, section).result():
                ratios[section, comparison].append((ratio, case))
    print("\n## Ratios\n")
    timing.header("section", "comparison", "least", "greatest", "where least")
    for key, found in ratios.items():
        timing.row(*key, min(found)[0], max(found)[0], min(found)[1])


if __name__ == "__main__":
    main()
