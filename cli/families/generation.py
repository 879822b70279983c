"""What `fisherlab generate` does."""

from pathlib import Path
from typing import Any

from ...geometry import Family
from ...numeric import generate_code
from ...numeric.generation.module import TITLE
from ...verification import check_generated, cross_check
from ..writing import require_replaceable, write_text


def generate(family: Family, target: str, constants: dict[str, float], out: Path | None) -> dict[str, Any]:
    """Write the module if it agrees with the compiled metric, and autograd does not refute that metric."""
    if out is not None:
        require_replaceable(out, f'"""{TITLE}', "a generated module")
    code = generate_code(family.fisher(), target, constants)
    verdict = cross_check(family, only="metric")
    if verdict.status != "refuted":
        verdict = check_generated(code, family.fisher(), constants)
    if verdict and out is not None:
        write_text(out, code)
    return {"status": verdict.status, "verdict": str(verdict), "out": out and str(out), "code": code}


def as_text(result: dict[str, Any]) -> str:
    return (
        f"Wrote {result['out']}. Cross-check {result['verdict']}."
        if result["out"]
        else result["code"].rstrip()
    )
