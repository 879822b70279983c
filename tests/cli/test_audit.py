import errno
import hashlib
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from fisherlab.cli.networks import rows
from fisherlab.numeric import InWaMaDi, Pullback, input_metrics
from helpers import assert_refused, family
from PIL import Image
from safetensors.torch import save_file
from sklearn.datasets import load_sample_images

MODEL = "from torch import nn\ndef build():\n    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))\n"
ANALYZE = "analyze --model net.py:build --weights w.pt --data x.npy --out out"


@pytest.fixture
def model(tmp_path):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))
    (tmp_path / "net.py").write_text(MODEL)
    torch.save(net.state_dict(), tmp_path / "w.pt")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(40, 4)))
    np.save(tmp_path / "y.npy", np.arange(40) % 3)
    return net


def test_analyze(run, model, tmp_path):
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    (tmp_path / "x.npy").rename(tmp_path / "a&b.npy")
    command = (
        ANALYZE.replace("w.pt", "w.safetensors").replace("x.npy", "'a&b.npy'") + " --labels y.npy --json"
    )
    summary = json.loads(run(command)[1])
    x = np.load(tmp_path / "a&b.npy")
    table = pq.read_table(summary["table"]).to_pydict()
    assert np.array(table["eigenvalues"]) == pytest.approx(Pullback(model).spectrum(x).eigenvalues)
    assert table["rotation_rate"] == pytest.approx(Pullback(model).rotation_rate(x))
    assert summary["accuracy"] == pytest.approx(
        np.mean(model(torch.tensor(x).float()).argmax(1).numpy() == np.arange(40) % 3)
    )
    report = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "a&amp;b.npy" in report
    assert "a&b" not in report
    assert {source[:10] for source in re.findall(r'(?:src|href)="([^"]*)', report)} == {"data:image"}


def test_results_of_another_job_are_never_overwritten(run, model, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 4)))
    assert run(ANALYZE)[0] == 0
    assert run(ANALYZE)[0] == 0
    before = (tmp_path / "out/results.parquet").read_bytes()
    np.save(tmp_path / "x.npy", np.zeros((1, 4)))
    assert_refused(run(ANALYZE), "choose another --out")
    assert (tmp_path / "out/results.parquet").read_bytes() == before
    assert_refused(run("demo --out out"), "choose another --out")


class Touches:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: np.save("x.npy", np.ones((40, 5))), r"inputs of shape \(5,\)"),
        (lambda: np.save("x.npy", np.full((40, 4), np.nan)), "of x.npy holds NaN"),
        (lambda: np.save("x.npy", np.ones((40, 4), np.uint8)), "uint8"),
        (lambda: np.save("x.npy", np.ones((0, 4))), "at least one input"),
        (lambda: np.save("x.npy", np.array([{}, {}])), "not a .npy array"),
        (lambda: np.save("y.npy", np.ones(3)), "40 inputs"),
        (lambda: np.save("y.npy", np.arange(40) % 3 + 1), "number them from 0"),
        (lambda: torch.save(Touches(), "w.pt"), "not a plain file of tensors"),
        (lambda: torch.save({"other": torch.ones(1)}, "w.pt"), "does not fit"),
    ],
)
def test_analyze_refuses(run, model, tmp_path, spoil, message):
    spoil()
    assert_refused(run(ANALYZE + " --labels y.npy"), message)
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (":build", "", "FILE.py:FACTORY"),
        (":build", ":make", "no attribute 'make'"),
        ("w.pt", "v.pt", "does not exist"),
        ("net.py", "no.such", "No module named 'no'"),
        ("net.py:build", "hf:any", "leave out --weights"),
        ("--out", "--layer 7 --out", "no layer '7'; did you mean"),
        ("--out", "--output gama --out", "'gama' is unknown"),
        ("--out", "--input-metric smoothness:far --out", "no valid length"),
        ("--out", "--device gpu --out", "try cpu"),
        ("--out", "--precision half --out", "float32 or float64"),
        ("analyze", "attack --bounds 5 6", "The input lies outside the bounds"),
        ("analyze", "attack --output euclidean", "give a budget with --epsilon"),
        ("--weights w.pt", "", "random weights"),
    ],
)
def test_bad_references(run, model, old, new, message):
    assert_refused(run(ANALYZE.replace(old, new)), message)


@pytest.mark.slow
def test_demo(run, tmp_path):
    status, out, _ = run("demo --json")
    summary = json.loads(out)
    assert status == 0
    assert summary["inputs"] == 1000
    assert summary["accuracy"] >= 0.93
    assert summary["indicators"]["top eigenvalue"]["auroc"] > 0.85
    assert [entry["confirmed"] for entry in summary["derivations"]] == [True, True]
    assert (tmp_path / summary["report"]).read_text(encoding="utf-8").count("<figure data-rank") == 24


def results(folder="out"):
    return pq.read_table(f"{folder}/results.parquet").to_pydict()


def test_attack_with_every_option_equals_the_library(run, model):
    options = "--layer 1 --precision float64 --solver iterative --epsilon 0.1 --epsilon 0.5 --method two-step --keep-inputs"
    np.save("h.npy", np.arange(1.0, 7))
    summary = json.loads(
        run(f"attack {ANALYZE[8:].replace('.py', '')} {options} --input-metric h.npy --json")[1]
    )
    net, x, table = (
        Pullback(model.double(), layer="1", input_metric=np.arange(1.0, 7)),
        np.load("x.npy"),
        results(),
    )
    attacked = net.attack(x, 0.5, "two-step")
    assert table["trace"] == pytest.approx(net.trace(x))
    assert table["smallest_epsilon"] == pytest.approx(net.smallest_attack(x).epsilon)
    assert np.array(table["attack_inputs"]).reshape(40, 2, 6)[:, 1] == pytest.approx(attacked)
    assert summary["attacks"][1]["fooling_rate"] == attacked.changed.mean()
    assert summary["most_fragile"][0] == np.argmin(table["smallest_epsilon"])
    assert summary["predicting_attacks"]["boundary distance"]["spearman"] > 0.99


def test_a_regression_head_on_a_table_with_a_covariance(run, model):
    Path("net.py").write_text(MODEL.replace("3))", "3), nn.Softplus())"))
    x = np.load("x.npy")
    pq.write_table(pa.table({**dict(zip("abcd", x.T, strict=True)), "target": x[:, 0] / 3}), "x.parquet")
    assert (
        run(ANALYZE.replace("x.npy", "x.parquet") + " --output 'dirichlet(3)' --input-metric covariance")[0]
        == 0
    )
    net = Pullback(
        model.append(torch.nn.Softplus()), family("dirichlet(3)"), None, input_metrics.covariance(x)
    )
    assert np.array(results()["eigenvalues"]) == pytest.approx(net.spectrum(x).eigenvalues, rel=1e-4)


def test_a_metric_learnt_from_the_data(run, model):
    x = np.load("x.npy")
    x[:, 1] = x[:, 0] + x[:, 1] / 10
    np.save("x.npy", x)
    assert run(ANALYZE + " --input-metric learnt")[0] == 0
    net = Pullback(model, input_metric=InWaMaDi(random_state=0).fit(x).metric_)
    assert results()["trace"] == pytest.approx(net.trace(x), rel=1e-4)


def test_bad_rows_get_a_status_and_the_others_their_results(run, model):
    x = np.load("x.npy")
    x[7, 1], x[9], x[32:36] = np.nan, [1e300, -1e300, 0, 0], np.inf
    np.save("x.npy", x)
    assert json.loads(run(ANALYZE + " --labels y.npy --json")[1])["failed"] == 6
    table = results()
    good = np.array(table["status"]) == "ok"
    assert np.flatnonzero(~good).tolist() == [7, 9, 32, 33, 34, 35] and table["id"] == list(range(40))
    assert (
        "Row 7" in table["status"][7] and "NaN or infinity" in table["status"][9] and table["gap"][9] is None
    )
    assert np.array(table["gap"])[good].tolist() == pytest.approx(Pullback(model).gap(x[good]), rel=1e-4)


HOSTILE = "<img src=x onerror=document.title=1>"


def saved_table(classes="abc"):
    cells = [
        [f"{HOSTILE}{i}", *(f"{v:.17g}".replace(".", ",") for v in row), HOSTILE + classes[i % len(classes)]]
        for i, row in enumerate(np.load("x.npy"))
    ]
    lines = ["Readings of May", "", f"id;{HOSTILE};$x^$;c;d;label", *map(";".join, cells), ";;;;;"]
    Path("x.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return ANALYZE.replace("x.npy", "x.csv")


def test_a_table_as_a_spreadsheet_saves_it(run, model):
    assert_refused(run(saved_table("ab")), "names 2 classes")
    assert run(saved_table())[0] == 0
    assert results()["gap"] == pytest.approx(Pullback(model).gap(np.load("x.npy")), rel=1e-4)
    assert results()["label"] == [i % 3 for i in range(40)]
    report = Path("out/report.html").read_text(encoding="utf-8")
    assert HOSTILE not in report and "$x^$" in report


@pytest.mark.slow
def test_the_report_in_a_browser(run, model):
    if shutil.which("chromium") is None:
        pytest.skip("needs Chromium")
    run(saved_table())
    clicked = "<script>document.querySelector('[data-key=top]').click()</script>"
    Path("page.html").write_text(
        Path("out/report.html").read_text(encoding="utf-8") + clicked, encoding="utf-8"
    )
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update --user-data-dir=profile --dump-dom"
    page = subprocess.run(
        ["chromium", *flags.split(), Path("page.html").resolve().as_uri()],
        capture_output=True,
        text=True,
        timeout=90,
    ).stdout
    tops = [float(value) for value in re.findall(r'data-top="([^"]*)', page)]
    assert len(tops) == 8 and tops == sorted(tops, reverse=True)
    assert re.findall(r'data-rank="(\d)', page) != list("12345678") and "<title>net.py" in page


def test_a_folder_of_images(run, tmp_path):
    Path("net.py").write_text(
        "import torch\nfrom torch import nn\ntorch.manual_seed(0)\nnet = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten(), nn.Linear(72, 2))"
    )
    for i, mode in enumerate(["RGB", "RGBA", "L", "RGB", "RGB", "RGB"]):
        (folder := tmp_path / "photos" / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(i).integers(0, 256, (8 + (i == 5), 8, 3), np.uint8)
        Image.fromarray(pixels).convert(mode).save(folder / f"{i}.png")
    (folder / "torn.png").write_bytes(b"\x89PNG")
    assert run("attack --model net.py:net --data photos --out out --keep-inputs")[0] == 0
    table = results()
    assert {name for name, status in zip(table["id"], table["status"], strict=True) if status != "ok"} == {
        "b/5.png",
        "b/torn.png",
    }
    assert 0 <= np.min(table["smallest_input"][:5]) <= np.max(table["smallest_input"][:5]) <= 1
    assert Path("out/report.html").read_text(encoding="utf-8").count('alt="perturbed') == 5


def test_a_full_disk_loses_only_the_shard_in_flight(run, model, monkeypatch):
    run(ANALYZE.replace("out out", "out whole"))
    computed, table, write = [], rows.Rows.table, pq.write_table

    def filling(*arguments):
        write(*arguments)
        if len(computed) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(rows.Rows, "table", lambda self, some: computed.append(some[0]) or table(self, some))
    monkeypatch.setattr(pq, "write_table", filling)
    assert_refused(run(ANALYZE), "run the same command")
    assert_refused(run(ANALYZE + " --k 1"), r"differs in k\)")
    assert run(ANALYZE)[0] == run(ANALYZE)[0] == 0
    assert computed == [0, 4, 8, 12, *range(12, 40, 4)] and results() == results("whole")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "manifest.json",
        "report.html",
        "results.parquet",
    ]


def test_weights_that_a_factory_loads_count_too(run, model):
    Path("net.py").write_text(
        MODEL + "import torch\nnet = build()\nnet.load_state_dict(torch.load('w.pt'))\n"
    )
    command = "analyze --model net.py:net --data x.npy --out out"
    assert run(command)[0] == 0
    torch.save({name: 2 * weight for name, weight in model.state_dict().items()}, "w.pt")
    assert_refused(run(command), "differs in state")


def test_a_folder_of_format_1_is_kept_until_it_is_upgraded(run, model):
    files = {"model": "net.py", "weights": "w.pt", "data": "x.npy", "labels": "y.npy"}
    hashes = {name: hashlib.sha256(Path(file).read_bytes()).hexdigest() for name, file in files.items()}
    found = Pullback(model).analyze(np.load("x.npy"))
    kept = ("prediction", "entropy", "eigenvalues", "gap", "rotation_rate", "boundary_distance")
    old = pa.table(
        {
            "id": np.arange(40),
            **{name: getattr(found, name).tolist() for name in kept},
            "label": np.load("y.npy"),
        }
    )
    Path("out").mkdir()
    pq.write_table(old, "out/results.parquet")
    Path("out/manifest.json").write_text(
        json.dumps(
            {
                "format": 1,
                "sources": {**hashes, "factory": "build", "output": "logits", "k": 10},
                "versions": {},
            }
        )
    )
    assert_refused(run(ANALYZE), "differs in labels")
    assert results() == old.to_pydict()
    assert run(ANALYZE + " --labels y.npy")[0] == 0
    new = pq.read_table("out/results.parquet")
    for name in old.column_names:
        assert new[name].type == old[name].type
        assert np.array(new[name].to_pylist()) == pytest.approx(np.array(old[name].to_pylist()), rel=1e-3)
    assert json.loads(Path("out/manifest.json").read_text())["format"] == 2


@pytest.mark.slow
def test_a_killed_run_is_finished_by_two_workers(run, model):
    np.save("x.npy", np.random.default_rng(0).normal(size=(500, 4)))
    run(ANALYZE.replace("out out", "out whole"))
    # A hook slows the model, so that the run can be killed half way.
    Path("net.py").write_text(
        MODEL + "import time\nnn.modules.module.register_module_forward_hook(lambda *_: time.sleep(0.05))\n"
    )
    worker = subprocess.Popen([sys.executable, "-m", "fisherlab.cli", *ANALYZE.split()])
    while len(done := list(Path("out/.shards").glob("[0-9]*.parquet"))) < 3:
        assert worker.poll() is None
        time.sleep(0.02)
    worker.send_signal(signal.SIGKILL)
    worker.wait()
    for shard in done:
        # A marked shard that reaches the table was not computed again.
        table = pq.read_table(shard)
        pq.write_table(
            table.set_column(table.column_names.index("note"), "note", pa.array(["kept"] * len(table))), shard
        )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "-m", "fisherlab.cli"]
    printed = subprocess.run(
        [*torchrun, *ANALYZE.split(), "--json"], capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(printed)["inputs"] == 500
    table = results()
    assert table["note"].count("kept") == 32 * len(done) and table | {"note": [""] * 500} == results("whole")


@pytest.mark.slow
def test_pretrained_text_models(run):
    Path("x.txt").write_text(
        "A dull <b>film</b>.\n\nWonderful, and moving.\n" + "long " * 600 + "\nBad, and slow.\n"
    )
    Path("y.txt").write_text("negative\npositive\nnegative\nnegative\n")
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    summary = json.loads(run(f"attack --model hf:{name} --data x.txt --labels y.txt --out out --json")[1])
    assert (summary["accuracy"], summary["failed"], results()["id"]) == (1, 1, [1, 3, 4, 5])
    assert "602 tokens" in results()["status"][2] and ">wonderful</span>" in Path(
        "out/report.html"
    ).read_text(encoding="utf-8")
    Path("x.txt").write_text("The capital of France is\n")
    assert run("analyze --model hf:distilbert/distilgpt2 --data x.txt --last-token --k 2 --out next")[0] == 0
    assert results("next")["prediction"][0][:4] == [-1] * 4 and results("next")["rank_exact"] == [False]


@pytest.mark.slow
def test_a_pretrained_image_model_uses_its_own_preprocessing(run):
    import transformers

    Path("photos/daisy").mkdir(parents=True)
    (picture := Image.fromarray(load_sample_images().images[1])).save("photos/daisy/a.png")
    assert (
        run("analyze --model hf:microsoft/resnet-50 --data photos --k 1 --tolerance 0.01 --out out")[0] == 0
    )
    pixels = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50")(
        picture, return_tensors="pt"
    )
    logits = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")(
        **pixels
    ).logits.detach()
    assert results()["entropy"] == pytest.approx(
        torch.distributions.Categorical(logits=logits).entropy().tolist(), rel=1e-3
    )
    assert results()["label"] == [985]


def test_a_checkpoint_of_a_wrapped_model(run, model, tmp_path):
    torch.save({f"module._orig_mod.{name}": t for name, t in model.state_dict().items()}, tmp_path / "w.pt")
    table = pq.read_table(json.loads(run(f"{ANALYZE} --json")[1])["table"])
    assert table["trace"].to_numpy() == pytest.approx(Pullback(model).trace(np.load(tmp_path / "x.npy")))
