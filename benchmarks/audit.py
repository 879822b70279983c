"""`fisherlab analyze` on 7,000 and 70,000 images: against the library, on two workers, and its memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from fisherlab.numeric import Pullback

from .timing import header, row
from .trained import CACHE, FASHION, cnn, idx


def timed(folder, count, workers):
    """Seconds, the largest process's peak memory in GB, and the results folder."""
    out = folder / f"{count}-{workers}"
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", str(workers)] * (workers > 1)
    options = {"model": "fisherlab.cli.networks.digits:build", "weights": CACHE / "Fashion-MNIST-0.pt", "out": out,
               "data": folder / f"x{count}.npy", "labels": folder / f"y{count}.npy"}  # fmt: skip
    command = [
        sys.executable,
        *launcher,
        "-m",
        "fisherlab.cli",
        "analyze",
        *(f"--{k}={v}" for k, v in options.items()),
    ]
    # A child's peak memory starts from its parent's, so a small process stands between.
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(resource.getrusage(-1).ru_maxrss)"
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-c", measure, *command], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    return time.perf_counter() - start, int(printed.split()[-1]) / 1e6, out


def main():
    torch.set_num_threads(1)
    x, labels = (
        torch.cat(parts).numpy() for parts in zip(idx(FASHION, "t10k"), idx(FASHION, "train"), strict=True)
    )
    net = Pullback(cnn("Fashion-MNIST"))
    net.analyze(x[:100], 10)
    start = time.perf_counter()
    net.analyze(x[:7000], 10)
    each = (time.perf_counter() - start) / 7000
    print(f"The library: {1e3 * each:.2f} ms an image\n")
    header(
        "images",
        "one worker, s",
        "share of the library's throughput",
        "two workers, s",
        "speed-up",
        "peak GB",
        "report MB",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in (7000, 70_000):
            np.save(folder / f"x{count}.npy", x[:count])
            np.save(folder / f"y{count}.npy", labels[:count])
            (one, memory, alone), (two, _, together) = (timed(folder, count, workers) for workers in (1, 2))
            assert pq.read_table(alone / "results.parquet").equals(
                pq.read_table(together / "results.parquet")
            )
            row(
                count,
                one,
                each * count / one,
                two,
                one / two,
                memory,
                (alone / "report.html").stat().st_size / 1e6,
            )
