"""Runs each shell and Python block of the manual, in a folder that holds the files which it names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_sample_images

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
}
BLOCKS = [
    pytest.param(language, code, id=name)
    for name, text in PAGES.items()
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    if not code.startswith("make")
]


def furnish(folder):
    for page, name in (
        ("commands.md", "family.toml"),
        ("verifying.md", "claims.toml"),
        ("verifying.md", "more.toml"),
    ):
        (folder / name).write_text(
            re.search(r"```toml\n(.*?)```", PAGES[page], re.DOTALL)[1], encoding="utf-8"
        )
    shutil.copytree(ROOT / "examples/claims", folder / "examples/claims")
    generator = np.random.default_rng(0)
    x = generator.normal(size=(200, 2)) @ [[1, 1], [0, 0.1]]
    (folder / "model.py").write_text("import torch\ndef build():\n    return torch.nn.Linear(2, 2)\n")
    save_file({"weight": torch.eye(2), "bias": torch.zeros(2)}, folder / "weights.safetensors")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", x[:, 0] > 0)
    (folder / "measurements.csv").write_text("a,b,site\n" + "".join(f"{a},{b},north\n" for a, b in x))
    (folder / "reviews.txt").write_text("A dull film.\n")
    for name in ("photos", "wolves"):
        (folder / name).mkdir()
    Image.fromarray(load_sample_images().images[0]).save(folder / "photos/temple.png")
    for i, pixels in enumerate(generator.integers(0, 100, (40, 16, 16), np.uint8)):
        pixels[5:11, 5:11] = 230
        Image.fromarray(pixels).save(folder / f"wolves/{i}.png")


@pytest.mark.slow
@pytest.mark.parametrize(("language", "code"), BLOCKS)
def test_block(language, code, tmp_path):
    furnish(tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    runner = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
    finished = subprocess.run(
        [*runner, code], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr
