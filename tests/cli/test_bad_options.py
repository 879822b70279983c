"""Each option of each command is spoilt in turn. It must work, or end with one line and leave nothing."""

import inspect
import json
import shlex
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
import typer
from fisherlab.cli import commands

pytestmark = pytest.mark.slow

DENSITY = {"--density": "r n exp(-r n x)", "--support": "(0, oo)", "--parameter": "r=(0, oo)"}
DENSITY |= {"--constant": "n=(0, oo)", "--at": "n=2"}
AUDIT = {"--model": "net.py:build", "--weights": "w.pt", "--data": "x.csv", "--out": "out"}
GOOD = {
    "derive": {"--family": "exponential"},
    "derive ": {"": "family.toml", "--at": "r=1"},
    "generate": DENSITY | {"--out": "out/m.py"},
    "verify": {"": "claims.toml", "--out": "out/r.md"},
    "attack": AUDIT | {"--epsilon": "0.1"},
    "importance": {"": "x.csv", "--out": "out"},
}
NUMBERS = ("0", "-3", "nan", "inf", "1e300", "1e-300", str(10**12))
WORDS = (
    "",
    "nonsense(",
    "x+" * 6000 + "x",
    "n=sqrt(-1)",
    "n=10^999",
    "n=",
    "r=(1, 0)",
    "categorical(1000000)",
)
SUFFIXES = (".toml", ".npy", ".npz", ".csv", ".parquet", ".txt", ".pt", ".safetensors", ".py", ".md")
FILES = (
    *(kind + suffix for kind in ("empty", "noise", "folder") for suffix in SUFFIXES),
    "absent/x.npy",
    "a" * 300,
)
ARRAYS = {
    "nan.npy": np.full((12, 3), np.nan),
    "huge.npy": np.full((12, 3), 1e300),
    "none.npy": np.zeros((0, 3)),
    "scalar.npy": np.zeros(()),
    "wide.npy": np.ones((12, 5)),
    "complex.npy": np.ones((12, 3)) * 1j,
    "text.npy": np.full((12, 3), "a"),
    "records.npy": np.zeros(12, "f8,f8"),
}
MODELS = {
    "exits": "raise SystemExit(0)",
    "returns_nothing": "return None",
    "is_lazy": "return nn.LazyLinear(2)",
    "has_no_forward": "return nn.Module()",
}


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    factories = {"build": "return nn.Linear(3, 2)", **MODELS}
    source = "".join(f"def {name}():\n    {body}\n" for name, body in factories.items())
    (tmp_path / "net.py").write_text(f"from torch import nn\n{source}")
    torch.save({"weight": torch.eye(2, 3), "bias": torch.zeros(2)}, tmp_path / "w.pt")
    torch.save({"weight": torch.eye(2, 3) / 0, "bias": torch.zeros(2)}, tmp_path / "nan.pt")
    np.savetxt(tmp_path / "x.csv", rng.normal(size=(40, 3)), delimiter=",", header="a,b,c", comments="")
    (tmp_path / "family.toml").write_text(
        'density = "r exp(-r x)"\nsupport = "(0, oo)"\nparameters.r = "(0, oo)"'
    )
    shutil.copy(Path(__file__).parents[2] / "examples/claims/first.toml", tmp_path / "claims.toml")
    for name, array in ARRAYS.items():
        np.save(tmp_path / name, array)
    with (tmp_path / "cut.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 3)}
        )
    for suffix in SUFFIXES:
        (tmp_path / f"empty{suffix}").touch()
        (tmp_path / f"noise{suffix}").write_bytes(rng.bytes(2000))
        (tmp_path / f"folder{suffix}").mkdir()


def spoilt(name, kind):
    if name == "out":
        return ("noise.md", "noise.md/within.md", "folder.md/" + "a" * 300 + ".md")
    if name == "model":
        return (
            *WORDS,
            *(f"net.py:{factory}" for factory in MODELS),
            "noise.py:build",
            "folder.py:build",
            "hf:",
        )
    if "Path" in kind or name in ("output", "input_metric"):
        return (*FILES, *ARRAYS, "cut.npy", "nan.pt", "smoothness:nan", "categorical(1000000)")
    return (*WORDS, "meta") if "str" in kind else () if "bool" in kind else NUMBERS


@pytest.mark.parametrize("case", GOOD)
def test_bad_options_get_one_line(run, files, tmp_path, case):
    command, accidents, before = case.strip(), [], set(tmp_path.rglob("*"))
    for key, parameter in inspect.signature(getattr(commands, command)).parameters.items():
        kind, declared = get_args(parameter.annotation)
        option = "--" + key.replace("_", "-") if isinstance(declared, typer.models.OptionInfo) else ""
        for bad in spoilt(key, str(kind)):
            given = GOOD[case] | {option: bad}
            words = [
                word
                for name, value in given.items()
                for word in (name,) * bool(name) + (value,) * (1 + (name == "--bounds"))
            ]
            try:
                status, out, err = run(shlex.join([command, *words, "--json"]))
                if status == 0:
                    json.loads(out)
                else:
                    assert (status, out) == (2, "")
                    assert err.startswith("Usage:") or (err.startswith("error: ") and err.count("\n") == 1)
                    assert len(err) < 1000
                    left = {path.name for path in set(tmp_path.rglob("*")) - before}
                    assert not {name for name in left if not name.endswith((".pyc", "__pycache__"))}
            except Exception as error:
                accidents.append(f"{option} {bad:.30}: {error!r:.200}")
            shutil.rmtree(tmp_path / "out", ignore_errors=True)
    assert not accidents, "\n".join(accidents)
