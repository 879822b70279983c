"""Every public function and command: on one point, on many, and on ten times as many."""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch

from tests import public_calls

from .timing import header, row

COUNTS = (1, 200, 2000)
MODEL = "import torch\ntorch.manual_seed(0)\nnet = torch.nn.Sequential(torch.nn.Linear(12, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4))"


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def command(folder, *words):
    line = [sys.executable, "-m", "fisherlab.cli", *map(str, words)]
    start = time.perf_counter()
    finished = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    # The paper's claims include refuted ones, which give status 1.
    assert finished.returncode <= (words[0] == "verify"), finished.stderr
    return time.perf_counter() - start


def commands():
    header("command", "s")
    with tempfile.TemporaryDirectory() as folder:
        claims = Path(__file__).parent.parent / "examples/claims"
        for words in (["--help"], ["derive", "--family", "weibull"], ["generate", "--family", "weibull"]):
            row(" ".join(words), min(command(folder, *words) for _ in range(3)))
        for name in ("first", "pullback_bundles"):
            row(f"verify {name}.toml", command(folder, "verify", claims / f"{name}.toml"))
        (Path(folder) / "net.py").write_text(MODEL)
        for count in (200, 20_000, 200_000):
            x = np.random.default_rng(0).normal(size=(count, 12))
            x[:, 1] += x[:, 0] ** 2
            np.savetxt(Path(folder) / "x.csv", x, "%.5f", ",")
            for name in ("analyze", "attack"):
                row(
                    f"{name}, {count:,} rows",
                    command(folder, name, "--model=net.py:net", "--data=x.csv", f"--out={name}{count}"),
                )
            row(
                f"importance, {count:,} rows",
                command(folder, "importance", "x.csv", f"--out=importance{count}"),
            )


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    header("formulas and figures", "ms, first call")
    for name, (function, *arguments) in (
        public_calls.formula_calls() | public_calls.plot_calls(2000)
    ).items():
        row(name, 1e3 * seconds(function, *arguments))
    print()
    header("arrays", *(f"ms for {count:,}" for count in COUNTS), "growth for ten times the size")
    calls = [public_calls.array_calls(count) for count in COUNTS]
    for name in calls[0]:
        # The geodesic solver remembers its last batch, so the sizes take turns.
        one, many, most = np.min(
            [[1e3 * seconds(*each[name]) for each in calls] for _ in range(2)], axis=0
        ).tolist()
        row(name, one, many, most, most / many)
    print()
    commands()
