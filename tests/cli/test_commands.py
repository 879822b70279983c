import json
import re
import subprocess
import sys

import pytest
from fisherlab.cli.families import generation
from helpers import assert_refused

GAMMA = 'density = "x^(k-1) e^(-x/θ)/(Γ(k) θ^k)"\nsupport = "(0, oo)"\n[parameters]\nk = "(0, oo)"\n"θ" = "(0, ∞)"\n'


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


def test_a_large_metric_of_integrals_is_derived_without_eliminating_it(run):
    parts = [
        f"{w} x^(a{i} - 1) (1 - x)^(b{i} - 1)/B(a{i}, b{i})" for i, w in enumerate(("v", "w", "(1 - v - w)"))
    ]
    ranges = ["v=(0, 1)", "w=(0, 1 - v)", *(f"{name}{i}=(0, oo)" for name in "ab" for i in range(3))]
    options = " ".join(f"--parameter '{text}'" for text in ranges)
    status, out, _ = run(f"derive --density '{' + '.join(parts)}' --support '(0, 1)' {options} --json")
    assert (status, len(json.loads(out)["metric"])) == (0, 8)
