"""The layout's rules, and every example in a docstring or in the manual."""

import ast
import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from fisherlab.geometry import families

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "geometry": set(),
    "numeric": {"geometry"},
    "verification": {"geometry", "numeric"},
    "plots": {"geometry", "numeric"},
    "cli": {"geometry", "numeric", "verification", "plots"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    for path in (ROOT / package).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                used = {node.module.split(".")[0]} if node.module else {alias.name for alias in node.names}
                assert used <= MAY_IMPORT[package], path
            elif isinstance(node, ast.ImportFrom):
                assert not (node.module or "").startswith("fisherlab"), path


def test_formulas_and_numpy_work_need_no_torch():
    program = (
        "import sys; from fisherlab.geometry import families; g = families.gamma().fisher();"
        "assert 'numpy' not in sys.modules;"
        "from fisherlab.numeric import compile_metric; compile_metric(g).christoffels([1, 2]);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_docstring_examples(package):
    top = importlib.import_module(f"fisherlab.{package}")
    for found in pkgutil.walk_packages(top.__path__, f"{top.__name__}."):
        if not found.name.endswith("__main__"):
            assert doctest.testmod(importlib.import_module(found.name)).failed == 0


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)
def test_manual_examples(page):
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples(example, tmp_path, monkeypatch):
    """Each example asserts its own result."""
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")


def test_manual_lists_the_catalogue():
    page = (ROOT / "docs/catalogue.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `(\w+)", page, re.MULTILINE)) == set(families.CATALOGUE)


@pytest.mark.parametrize("package", ["geometry", "numeric", "verification", "plots"])
def test_reference_lists_every_public_name(package):
    listed = re.findall(r"`(\w+)", (ROOT / "docs/reference.md").read_text(encoding="utf-8"))
    assert set(importlib.import_module(f"fisherlab.{package}").__all__) <= set(listed)


def test_manual_points_to_things_that_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = page.read_text(encoding="utf-8")
        for name in re.findall(r"`(test_\w+)`", text):
            assert f"def {name}(" in tests
        for target in re.findall(r"\]\(([\w./]+\.(?:md|png|py|toml))", text):
            assert (page.parent / target).exists(), (page, target)
