"""The mutation study: how often the verifier is wrong or undecided, and how long a verdict takes."""

import statistics
import time
from collections import Counter

from .timing import cold, header, row
from .verification_claims import claims

FALSE, TRUE, COLD = 600, 250, 12
STATUSES = ("proved", "confirmed", "refuted", "undecided")


def first_verdict(index):
    """In a new process, so that the derivation and every quadrature are inside the timing."""
    claim = claims(COLD // 2, COLD // 2, seed=1)[index]
    return lambda: claim.verdict().status


def main():
    counts, seconds = {False: Counter(), True: Counter()}, []
    for claim in claims(FALSE, TRUE, seed=2027):
        start = time.perf_counter()
        verdict = claim.verdict()
        seconds.append(time.perf_counter() - start)
        counts[claim.true][verdict.status] += 1
        if verdict.status == "undecided" or bool(verdict) != claim.true:
            print(f"{claim.source.name}, {claim.change}: {claim.claim}\n  {verdict}", flush=True)
    header("claims", *STATUSES)
    for true, count in counts.items():
        row(f"{count.total()} {str(true).lower()}", *(count[status] for status in STATUSES))
    print()
    header("seconds for a verdict", "median", "longest")
    row("all, in one process", statistics.median(seconds), max(seconds))
    fresh = [cold(first_verdict, index, 60)[0] for index in range(COLD)]
    row(f"{COLD}, each in a new process", statistics.median(fresh), max(fresh))


if __name__ == "__main__":
    main()
