import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from fisherlab.cli import main
from fisherlab.cli.families import generation
from fisherlab.numeric import Pullback
from safetensors.torch import save_file

MODEL = "from torch import nn\ndef build():\n    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))\n"
ANALYZE = "analyze --model net.py:build --weights w.pt --data x.npy --out out"
GAMMA = 'density = "x^(k-1) e^(-x/θ)/(Γ(k) θ^k)"\nsupport = "(0, oo)"\n[parameters]\nk = "(0, oo)"\n"θ" = "(0, ∞)"\n'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(command):
        monkeypatch.setattr(sys, "argv", ["fisherlab", *shlex.split(command)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return invoke


@pytest.fixture
def model(tmp_path):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Tanh(), torch.nn.Linear(6, 3))
    (tmp_path / "net.py").write_text(MODEL)
    torch.save(net.state_dict(), tmp_path / "w.pt")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(40, 4)))
    np.save(tmp_path / "y.npy", np.arange(40) % 3)
    return net


def assert_refused(outcome, message):
    status, out, err = outcome
    assert (status, out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err)


def test_derive(run):
    status, out, _ = run(
        "derive --density 'λ e^(-λx)' --support '(0, oo)' --parameter 'lambda=(0, oo)' --christoffels"
    )
    assert status == 0
    assert "g[lambda, lambda] = lambda**(-2)" in out
    assert "Gamma[lambda, lambda, lambda] = -1/lambda" in out
    result = json.loads(run("derive --family binomial --at n=12 --at p=0.8 --curvature --latex --json")[1])
    assert result["metric"] == [[r"\frac{n}{p \left(1 - p\right)}"]]
    assert result["value"] == [[pytest.approx(75)]]
    assert result["scalar_curvature"] == "0"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_family_file(run, tmp_path, encoding, newline):
    (tmp_path / "f.toml").write_text("format = 1\n" + GAMMA, encoding, newline=newline)
    assert json.loads(run("derive f.toml --json")[1])["metric"] == [
        ["polygamma(1, k)", "1/θ"],
        ["1/θ", "k/θ**2"],
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GAMMA.encode("utf-16"), "save it as UTF-8"),
        (GAMMA.replace("[parameters]", "[params]").encode(), "did you mean 'parameters'"),
        ((GAMMA + "normalize = true").encode(), "move it above"),
        (b"density = x^2", "line 1"),
        (b'normalize = "false"', "true or false"),
        (b"format = 2", "upgrade"),
    ],
)
def test_bad_family_file(run, tmp_path, content, message):
    (tmp_path / "f.toml").write_bytes(content)
    assert_refused(run("derive f.toml"), message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--density 'r exp(-q x)' --support '(0, oo)' --parameter 'r=(0, oo)'", "Undeclared symbol 'q'"),
        ("--density '3r exp(-r x)' --support '(0, oo)' --parameter 'r=(0, oo)'", "integrates to 3"),
        ("--density 'r exp(-r x)' --parameter 'r=(0, oo)'", "support is missing"),
        ("--density 'r exp(-r x)' --support '(0, oo)' --parameter r", "no '='"),
        ("--family gamma --at k=-1 --at theta=1", "k = -1 is outside its range"),
        ("--family gama", "no family 'gama'"),
        ("--family categorical", r"categorical\(size\)"),
        ("missing.toml", "No such file"),
        ("", "Give one of"),
    ],
)
def test_derive_refuses(run, arguments, message):
    assert_refused(run(f"derive {arguments}"), message)


def test_generate(run, tmp_path):
    command = "generate --family binomial --at n=12 --target numpy"
    status, code, _ = run(command)
    module = {}
    exec(code, module)
    assert status == 0
    assert module["metric_matrix"]([0.8]) == pytest.approx(75)
    for _ in range(2):
        assert "Cross-check confirmed" in run(f"{command} --out metric.py")[1]
    assert (tmp_path / "metric.py").read_text(encoding="utf-8") == code
    (tmp_path / "mine.py").write_text("work = 1")
    assert_refused(run(f"{command} --out mine.py"), "not a generated module")
    assert_refused(run("generate --family binomial"), r"give exactly \(n\)")
    assert_refused(run("generate --family gamma --target jax"), "numpy, torch")


def test_a_module_that_fails_its_check_is_not_written(run, tmp_path, monkeypatch):
    right = generation.generate_code
    monkeypatch.setattr(
        generation, "generate_code", lambda *given: right(*given).replace("k/theta**2", "k/theta")
    )
    status, _, err = run("generate --family gamma --out metric.py")
    assert (status, "refuted" in err, (tmp_path / "metric.py").exists()) == (1, True, False)


def test_derive_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "fisherlab.cli", "derive", "--family", "beta"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "polygamma" in done.stdout
    assert not re.search(r"\| +torch$", done.stderr, re.MULTILINE)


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
        (lambda: np.save("x.npy", np.where(np.eye(40, 4, -7), np.nan, 1)), "Row 7 of x.npy holds NaN"),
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
        ("w.pt", "v.pt", "No such file"),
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
    assert (tmp_path / summary["report"]).read_text(encoding="utf-8").count("<img") == 18
