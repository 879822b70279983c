import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fisherlab.numeric import InWaMaDi
from PIL import Image

NAMES = ["<script>x</script>", r"$\broken{$ 日本", "=1+1", "plain"]


@pytest.fixture
def run(run):
    return lambda arguments: run(f"importance {arguments}")


@pytest.fixture
def table(tmp_path):
    angle, *noise = np.random.default_rng(0).uniform(0, 2 * np.pi, (3, 300))
    frame = pd.DataFrame(np.column_stack([np.cos(angle), np.sin(angle), *noise]), columns=NAMES)
    frame.assign(label="a").to_csv(tmp_path / "t.csv", sep=";", decimal=",", index_label="id")
    return frame


def test_a_table(run, table):
    status, out, err = run("t.csv --json")
    summary = json.loads(out)
    expected = dict(zip(NAMES, InWaMaDi(random_state=0).fit(table).feature_importances_, strict=True))
    assert (status, err, summary["blocks"], summary["set_aside"]) == (0, "", [NAMES[:2]], ["id", "label"])
    assert {entry["feature"]: entry["importance"] for entry in summary["ranking"]} == pytest.approx(expected)
    rows = list(csv.DictReader(Path("t-importance/ranking.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {row["feature"] for row in rows[2:]} == {"'=1+1", "plain"}
    page = Path("t-importance/report.html").read_text(encoding="utf-8")
    assert ("<script" in page, "&lt;script&gt;x" in page, page.count("data:image/png")) == (False, True, 2)


def test_no_structure_is_said_and_other_results_are_kept(run, table):
    np.save("n.npy", np.random.default_rng(0).integers(1000, size=(200, 3)))
    assert "Found no structure" in run("n.npy --out out")[1]
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "No structure was found" in page
    assert run("n.npy --out out")[0] == 0
    for other in ("t.csv", "n.npy --seed 1"):
        assert "another model, data set or setting" in run(f"{other} --out out")[2]
    assert Path("out/report.html").read_text(encoding="utf-8") == page


def test_a_folder_of_images(run):
    rng = np.random.default_rng(0)
    Path("squares").mkdir()
    for index in range(40):
        pixels = rng.integers(256, size=(16, 20, 3), dtype=np.uint8)
        pixels[5:11, 6:14] = (200, 30, 30)
        scale = 2 if index == 3 else 1
        Image.fromarray(pixels).resize((20 * scale, 16 * scale)).save(f"squares/{index:02}.png")
    status, out, _ = run("squares")
    assert (status, out.splitlines()[0]) == (0, "Read 40 images of 320 pixels.")
    with np.load("squares-importance/masks.npz") as masks:
        assert masks["ids"][3] == "03.png"
        assert masks["foreground"][:, 6:10, 7:13].mean() > 0.95
        assert masks["foreground"][:, :3].mean() < 0.05
    assert Path("squares-importance/report.html").read_text(encoding="utf-8").count("data:image/png") == 4
    Path("squares/07.png").write_text("broken")
    assert "07.png cannot be read" in run("squares --out again")[2]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("t.csv", "a,b\n1,2\n3,\n", "", "Row 1 of t.csv has no value in the column 'b'"),
        ("t.csv", "a,town\n1,Pau\n3,Pau\n", "", "'town'"),
        ("t.csv", "a,b\n1,2\n", "", "too few rows"),
        ("t.csv", "a,b\n" + "1,2\n" * 9, "--method pca", "method is 'pca'"),
        ("t.txt", "words\n", "", "lines of text"),
    ],
)
def test_bad_input(run, name, text, options, message):
    Path(name).write_text(text)
    status, out, err = run(f"{name} {options}")
    assert (status, out, message in err, Path("t-importance").exists()) == (2, "", True, False)
