"""Equalities between expressions, and expectations."""

from dataclasses import replace
from typing import Any, Unpack

from ...geometry import Family, Form, InputError
from ...geometry.algebra.domain import Domain
from ...geometry.errors import require_kind
from ...geometry.reading.ranges import Declarations, declare
from ..judging.judge import is_code, judge, written
from ..judging.notation import Scope
from ..judging.question import Options, Question, Side, require_known
from ..oracle.formulas import Formulas, Mean, each
from ..verdict import Verdict
from .forms import check_forms


def _question(formulas: Formulas, domain: Domain, family: Family | None) -> Question:
    axes = tuple(tuple(map(str, range(length))) for length in formulas.shape)
    return Question(Side.written(formulas, domain, family), domain, axes, family)


def check_equal(
    lhs: Any,
    rhs: Any,
    parameters: Declarations | None = None,
    family: Family | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is lhs = rhs for all values of the `parameters`? A counterexample calls the right side the claim.

    Under a `family`, both may use its parameters, and E[...] of its variables, density p and log-density l.

    >>> check_equal("sqrt(a^2)", "a", {"a": "R"}).counterexample.point["a"] < 0
    True
    >>> check_equal("Integral(sqrt(1-x) log(1-x), (x, 0, 1))", "-4/9").status
    'confirmed'
    """
    require_known(options)
    if isinstance(lhs, Form) or isinstance(rhs, Form):
        return check_forms((lhs if isinstance(lhs, Form) else rhs).space, lhs, rhs, **options)
    if is_code(lhs):
        if is_code(rhs):
            raise InputError("Both sides are Python functions; give one of them as a formula.")
        lhs, rhs = rhs, lhs
    if family is not None:
        require_kind(family, Family)
    domain = family.domain + declare(parameters, family.scope) if family else declare(parameters)
    left = Scope(domain, family, options.get("definitions")).read(lhs)
    verdict = judge(_question(left, domain, family), rhs, options)
    return replace(verdict, read_as=f"{written(left)} = {verdict.read_as or 'the function'}")


def check_expectation(
    family: Family,
    formula: Any,
    claim: Any,
    constants: Declarations | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim E[formula]? Both may use further `constants`, such as the t of E[exp(t x)].

    >>> from fisherlab.geometry import families
    >>> check_expectation(families.gamma(), "log(x)", r"\\psi(k) + \\ln\\theta").status
    'proved'
    """
    require_kind(family, Family)
    require_known(options)
    domain = family.domain + declare(constants, family.scope)
    scope = Scope(domain, family, options.get("definitions"))
    means = scope.checked(each(Mean, scope.parsed(formula)))
    return judge(replace(_question(means, domain, family), coordinates=family.coordinates), claim, options)
