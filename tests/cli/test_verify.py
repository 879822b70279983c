import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from fisherlab.cli import main

ROOT = Path(__file__).parents[2]
PAPERS = "examples/claims/pullback_bundles.toml examples/claims/feature_importance.toml"
TRUE = '[[claims]]\nkind = "fisher"\nfamily = "exponential"\nclaim = "1/r^2"\n'
FALSE = (
    '[[claims]]\nname = "<b>|*x*"\nkind = "expectation"\nfamily = "lomax"\nformula = "x"\nclaim = "s/(a-1)"\n'
)


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def invoke(text, options="claims.toml"):
        (tmp_path / "claims.toml").write_bytes(text.encode())
        monkeypatch.setattr(sys, "argv", ["fisherlab", "verify", *shlex.split(options)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return invoke


def test_the_first_example_passes(verify):
    status, out, _ = verify((ROOT / "examples/claims/first.toml").read_text(encoding="utf-8"))
    assert status == 0
    assert "read as: [[polygamma(1, k), 1/theta], [1/theta, k/theta**2]]" in out
    assert out.endswith("3 proved, 1 confirmed\n")


def test_the_manuals_file_passes(verify):
    (text,) = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/verifying.md").read_text(encoding="utf-8"), re.DOTALL
    )
    assert verify(text)[0] == 0


def test_format_1_with_every_section(verify):
    text = """format = 1
[families.counts]
log_partition = "e^t"
parameters = { t = "R" }
[metrics.line]
matrix = [["e^t"]]
parameters = { t = "R" }
[connections.flat]
christoffels = "[[[0]]]"
parameters = { t = "R" }
[definitions]
growth = "e^t"
[[claims]]
kind = "fisher"
family = "counts"
claim = "growth"
[[claims]]
kind = "dual"
metric = "line"
connection = "flat"
dual = [[[1]]]
[[claims]]
kind = "moment"
family = "VonMisesFisher(3)"
indices = [1]
along_first_axis = true
claim = '\\coth\\kappa - 1/\\kappa'
"""
    status, out, _ = verify("\ufeff" + text.replace("\n", "\r\n"), "claims.toml --json")
    rows = json.loads(out)["files"][0]["claims"]
    assert (status, [(row["status"], row["line"]) for row in rows]) == (
        0,
        [("proved", n) for n in (13, 17, 22)],
    )


def test_a_refuted_claim_fails_the_run_and_is_in_every_report(verify, tmp_path):
    for _ in range(2):
        status, out, _ = verify(TRUE + FALSE, "claims.toml --out r.md --out out/r.html --out r.json")
    assert status == 1
    assert re.search(r"5  refuted .*\n +at a = .* the value is inf, not", out)
    assert r"| \<b\>\|\*x\* | **refuted** |" in (tmp_path / "r.md").read_text(encoding="utf-8")
    assert "<td>&lt;b&gt;|*x*</td>" in (tmp_path / "out/r.html").read_text(encoding="utf-8")
    report = json.loads((tmp_path / "r.json").read_text(encoding="utf-8"))
    assert (report["format"], report["passed"], report["counts"]["proved"]) == (1, False, 1)
    assert report["files"][0]["claims"][1]["counterexample"]["actual"] == "inf"


def test_another_file_is_not_overwritten(verify, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert verify(TRUE, "claims.toml --out README.md")[0] == verify(TRUE, "claims.toml --out r.pdf")[0] == 2
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TRUE + "claim 2\n", "line 5"),
        ("format = 2\n" + TRUE, "upgrade fisherlab"),
        ("", "no claims"),
        (TRUE.replace("claims", "claim"), "did you mean 'claims'"),
        (TRUE + TRUE.replace("claim =", "clam ="), "claim 2 at line 5 has the unknown key 'clam'"),
        (TRUE.replace('claim = "1/r^2"', ""), "lacks the key 'claim'"),
        (TRUE.replace("fisher", "metric"), "one of equal, fisher"),
        (TRUE.replace("exponential", "exponentail"), "key 'family'.* no family 'exponentail'"),
        (TRUE + TRUE.replace("r^2", "s^2"), "claim 2 at line 5: Undeclared symbol 's'"),
        (TRUE + "where = 3\n", "'where' is 3; make it a table"),
        (TRUE.replace("1/r^2", r"\frac{1}{r^2}"), "single quotes"),
        (TRUE.replace("1/r^2", r"\sqrt{r}"), "line 4.*single quotes"),
        (
            '[families.f]\ndensity = "2r exp(-r x)"\nsupport = "(0, oo)"\nparameters = {r = "(0, oo)"}\n'
            + TRUE,
            r"\[families.f\].*not 1",
        ),
    ],
)
def test_an_error_names_the_line_or_key(verify, text, message):
    status, out, err = verify(text)
    assert (status, out) == (2, "")
    assert re.search(message, err)


@pytest.mark.slow
def test_the_papers_page_is_current(verify, tmp_path, monkeypatch):
    def verdicts(path):
        return re.findall(r"^\| (.+?) \| \**(\w+)\** \|", path.read_text(encoding="utf-8"), re.MULTILINE)

    monkeypatch.chdir(ROOT)
    assert verify("", f"{PAPERS} --out {shlex.quote(str(tmp_path / 'papers.md'))}")[0] == 1
    rows = verdicts(tmp_path / "papers.md")
    assert rows == verdicts(ROOT / "docs/papers.md")
    for name, status in rows:
        assert status != "undecided"
        assert (status == "refuted") == name.endswith("as printed"), name
