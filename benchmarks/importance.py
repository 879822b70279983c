"""InWaMaDi's time to fit, beside scikit-learn's mixture and the baselines. Accuracy is in importance_study."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from fisherlab.numeric import InWaMaDi
from sklearn.mixture import GaussianMixture

from . import importance_baselines as baselines
from . import importance_tasks as tasks
from .timing import header, row


def seconds(work, *arguments):
    """The shorter of two runs, or one run if it is long."""
    times = []
    while len(times) < 2 and sum(times) < 3:
        start = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def by_scikit_learn(x, blocks):
    """The mixture step alone, given the blocks: a count chosen on held-out rows, then four restarts."""
    for block in blocks:
        z = x[:12_000, block]
        split, scores = len(z) * 4 // 5, {}
        for count in (1, 2, 4, 8, 16, 32, 64):
            scores[count] = (
                GaussianMixture(count, reg_covar=0.01, random_state=0).fit(z[:split]).score(z[split:])
            )
            if count >= 8 and max(scores, key=scores.get) < count / 2:
                break
        GaussianMixture(max(scores, key=scores.get), reg_covar=0.01, n_init=4, random_state=0).fit(z)


def curved(rows, width):
    """Every column is a function of three hidden ones, which is the slowest kind of table."""
    rng = np.random.default_rng(0)
    clean = np.tanh(rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width)))
    return tasks.standardised(clean + tasks.NOISE * rng.normal(size=clean.shape))


def command(x):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "x.csv", x, "%.6f", ",")
        arguments = [sys.executable, "-m", "fisherlab.cli", "importance", "x.csv"]
        return seconds(lambda: subprocess.run(arguments, cwd=folder, check=True, capture_output=True))


def main():
    header(
        "seconds", "InWaMaDi", "the command, from CSV", "× GaussianMixture, given the blocks", "× local PCA"
    )
    estimator = InWaMaDi(random_state=0)
    for rows, width in ((2000, 60), (100_000, 100)):
        for name, x in (
            ("a circle among noise", tasks.columns_task("circle", 0, width - 2, rows)[0]),
            ("all columns dependent", curved(rows, width)),
        ):
            ours = seconds(estimator.fit, x)
            peers = seconds(by_scikit_learn, x, estimator.blocks_), seconds(baselines.local_pca, x)
            row(f"{rows:,} × {width}, {name}", ours, command(x), *(peer / ours for peer in peers))
    row(
        "2,000 × 3, a sphere, by the flow",
        seconds(InWaMaDi("flow").fit, tasks.normals_task("sphere", 0, 0)[0]),
        "",
        "",
        "",
    )
    row(
        "500 images of 28 × 28",
        seconds(estimator.fit, tasks.images_task("MNIST", 3, "photographs", 0)[0]),
        "",
        "",
        "",
    )


if __name__ == "__main__":
    main()
