"""The verdict on a claim about a quantity."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import InputError
from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import Domain, Point, describe
from ..oracle.formulas import Formulas
from ..oracle.quantity import Method, Quantity
from ..verdict import Counterexample, Verdict, counted
from .code import Code
from .comparison import Outcome, compare, effort_for
from .notation import Scope
from .proof import is_identity, restricted
from .question import Options, Question, Side, borne_out, narrowed, require_known
from .sampling import Sample
from .slips import likely_slip

_MOST_DOUBTS = 5
_PLAIN_GAP = 1e-3

Finding = tuple[Sample, Outcome]


def is_code(claim: Any) -> bool:
    return callable(claim) and not isinstance(claim, sp.Basic | sp.MatrixBase | type)


def written(array: Formulas) -> str:
    return str(array.tolist())


def fitted(array: Any, shape: tuple[int, ...]) -> Any:
    """The array in this shape, if they differ only in axes of length 1."""
    if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
        given, wanted = (
            "×".join(map(str, s)) + " entries" if s else "one value" for s in (array.shape, shape)
        )
        fix = "give them all, or name one with entry" if shape else "give one"
        raise InputError(f"The claim has {given}, where the quantity has {wanted}; {fix}.")
    return array.reshape(shape)


def judge(question: Question, claim: Any, options: Options) -> Verdict:
    """The verdict on a claim: text, LaTeX, SymPy, a number, nested lists, a Python function or a `Side`."""
    require_known(options)
    domain = narrowed(question.domain, options.get("where", {}))
    index = question.index(options["entry"]) if "entry" in options else ()
    shape = () if index else question.shape
    if is_code(claim):
        return _Trial(
            question,
            index,
            domain,
            Code(claim, domain, question.coordinates, partial(fitted, shape=shape)),
            options,
        ).verdict()
    if isinstance(claim, Side):
        return _Trial(question, index, domain, claim, options).verdict()
    formulas = fitted(Scope(question.domain, question.family, options.get("definitions")).read(claim), shape)
    side = Side.written(formulas, question.domain, question.family)
    return replace(_Trial(question, index, domain, side, options).verdict(), read_as=written(formulas))


def scan(samples: Iterable[Sample], test: Callable[[Point], Outcome], patience: int) -> list[Finding]:
    """The outcome at each sample, until `patience` of them differ plainly."""
    findings = []
    for sample in samples:
        findings.append((sample, outcome := test(sample.point)))
        patience -= outcome.status == "differ" and outcome.error > _PLAIN_GAP
        if not patience:
            break
    return findings


def _overflows(outcome: Outcome) -> bool:
    sizes = (abs(value) for value in (outcome.claimed, outcome.actual) if value.is_finite())
    return any(size > 1e300 or 0 < size < 1e-300 for size in sizes)


def differences(findings: Sequence[Finding]) -> list[Finding]:
    """Those that differ: the plain ones in order, so that the simplest point leads, and then the rest."""
    differing = (finding for finding in findings if finding[1].status == "differ")
    return sorted(
        differing, key=lambda f: (f[0].region != "ordinary values", _overflows(f[1]), f[1].error < _PLAIN_GAP)
    )


def counterexample(point: Point, entry: tuple[str, ...], outcome: Outcome) -> Counterexample:
    values = {
        symbol.name: int(value) if symbol.is_integer else float(value) for symbol, value in point.items()
    }
    claimed, actual = outcome.claimed, outcome.actual
    floats = (0.0 if value.is_finite() and value.contains(0) else float(value) for value in (claimed, actual))
    digits = (claimed.str(17, radius=False), actual.str(17, radius=False)) if _overflows(outcome) else None
    return Counterexample(values, entry, next(floats), next(floats), float(claimed - actual), digits)


def agreement(findings: Sequence[Finding], what: str) -> Verdict:
    """Confirmed if every region of the domain gave an answer, and most points did."""
    findings = [finding for finding in findings if finding[1].status != "beyond"] or findings
    errors = [outcome.error for _, outcome in findings if outcome.status == "agree"]
    answered = {sample.region for sample, outcome in findings if outcome.status == "agree"}
    silent = [sample for sample, _ in findings if sample.region not in answered]
    if silent or 3 * len(errors) < 2 * len(findings):
        sample = (silent or [s for s, outcome in findings if outcome.status != "agree"])[0]
        reason = "the values do not exist or could not be computed"
        if len(findings) > 1:
            reason += f" for {sample.region}, such as {describe(sample.point)}"
        if errors:
            reason += f"; they agree at {len(errors)} of {len(findings)} points"
            reason += ". Narrow the ranges with where"
        return Verdict("undecided", reason)
    count = f"{len(errors)} of " * (len(errors) < len(findings)) + counted(len(findings))
    accuracy = f"to {max(*errors, 1e-30):.0e}"
    return Verdict("confirmed", f"agrees with {what} {accuracy} at {count}", error=max(errors))


def _named(method: Method, literal: bool = False) -> str:
    if Method.QUADRATURE in method:
        return "quadrature of the definition"
    return "the other side" if literal else "the definition"


class _Trial:
    """Closed forms make it quick to search the domain, but the definitions have the last word."""

    def __init__(
        self, question: Question, index: tuple[int, ...], domain: Domain, claim: Side | Code, options: Options
    ) -> None:
        self._question, self._index, self._domain, self._claim = question, index, domain, claim
        self._truth = question.truth.at(index) if index else question.truth
        self._sides = [self._truth, *([claim] if isinstance(claim, Side) else [])]
        self._tolerance = float(options.get("tolerance", 0))

    def verdict(self) -> Verdict:
        closed = [side.closed_form(self._question.domain) for side in self._sides]
        if any(form is not None and not side.literal for form, side in zip(closed, self._sides, strict=True)):
            quick = [form or side.definition for form, side in zip(closed, self._sides, strict=True)]
            if (verdict := self._by_closed_forms(quick)) is not None:
                return verdict
            closed = [None]
        findings = self._scan([side.definition for side in self._sides])
        if differing := differences(findings):
            return self._refuted(*differing[0], derived=None not in closed)
        return self._upheld(findings, self._method, None not in closed)

    @property
    def _method(self) -> Method:
        return self._truth.definition.method | self._sides[-1].definition.method

    def _test(self, quantities: Sequence[Quantity], point: Point) -> Outcome:
        if isinstance(self._claim, Code):
            return self._claim.compare(quantities[0], point, self._tolerance)
        return compare(quantities[1], quantities[0], point, self._tolerance)

    def _scan(self, quantities: Sequence[Quantity]) -> list[Finding]:
        method = quantities[0].method | quantities[-1].method
        formulas = [
            entry for side in self._sides if side.formulas is not None for entry in side.formulas.flat
        ]
        effort = effort_for(method)
        if isinstance(self._claim, Code):
            samples = self._claim.samples(effort)
        else:
            samples = effort.samples(self._domain, [f for f in formulas if not f.has(*REMAINDERS)])
        return scan(samples, partial(self._test, quantities), 1 if Method.QUADRATURE in method else 4)

    def _by_closed_forms(self, quick: Sequence[Quantity]) -> Verdict | None:
        """None if the definitions contradict a closed form, which is then no use."""
        findings = self._scan(quick)
        pairs = [
            (q, side.definition)
            for q, side in zip(quick, self._sides, strict=True)
            if q is not side.definition
        ]
        for sample, outcome in differences(findings)[:_MOST_DOUBTS]:
            statuses = {compare(*pair, sample.point, only=outcome.entry).status for pair in pairs}
            if "differ" in statuses:
                return None
            if "unresolved" not in statuses:
                return self._refuted(sample, outcome, derived=quick[0] is not self._truth.definition)
        if differing := differences(findings):
            found = self._counterexample(*differing[0])
            return Verdict(
                "undecided", f"by the derived formula, {found}; the definition could not be computed there"
            )
        audits = [side.audit(self._domain) for side in self._sides]
        if any(outcome.status == "differ" for audit in audits for outcome in audit):
            return None
        if not all(map(borne_out, audits)):
            return Verdict(
                "undecided", "it matches the derived formula, but the definition could not be computed"
            )
        verdict = self._upheld(findings, quick[0].method | quick[-1].method, True)
        count = sum(outcome.status == "agree" for outcome in max(audits, key=len))
        check = f", and {_named(self._method)} bears that out at {counted(count)}"
        first, stop, rest = verdict.reason.partition(". ")
        return replace(verdict, reason=first + check + stop + rest) if verdict else verdict

    def _upheld(self, findings: Sequence[Finding], method: Method, derived: bool) -> Verdict:
        literal = self._truth.literal
        closed = derived and not literal and self._truth.closed_form(self._question.domain) is not None
        what = "the derived formula" if closed else _named(method, literal)
        if isinstance(self._claim, Code):
            return self._claim.qualified(agreement(findings, what))
        left, right = (side.formulas for side in self._sides)
        defined = any(outcome.status == "agree" for _, outcome in findings)
        if derived and defined and left is not None and right is not None:
            pairs = set(zip(left.flat, right.flat, strict=True))
            if all(is_identity(a, b, self._domain) for a, b in pairs):
                return Verdict("proved", "the difference cancels exactly", error=0.0)
        verdict = agreement(findings, what)
        if verdict and Method.NESTED in method and self._tolerance < effort_for(method).accuracy:
            return Verdict(
                "undecided",
                f"{verdict.reason}; in two variables that is all. Give tolerance=1e-7 to accept it",
            )
        return verdict

    def _counterexample(self, sample: Sample, outcome: Outcome) -> Counterexample:
        index = self._index or outcome.entry
        entry = tuple(labels[i] for labels, i in zip(self._question.axes, index, strict=True))
        return counterexample(sample.point, entry, outcome)

    def _refuted(self, sample: Sample, outcome: Outcome, *, derived: bool) -> Verdict:
        found, formulas = self._counterexample(sample, outcome), self._truth.formulas
        formula = None
        if derived and formulas is not None and not self._truth.literal:
            formula = str(restricted(formulas[outcome.entry], self._domain))
        if isinstance(self._claim, Code):
            claimed = self._claim.quantity
        else:
            claimed = self._claim.closed_form(self._question.domain) or self._claim.definition
        whole = (
            derived and self._question.truth.closed_form(self._question.domain)
        ) or self._question.truth.definition
        slip = likely_slip(self._question, self._domain, claimed, whole, self._index, found)
        return Verdict("refuted", str(found), found, outcome.error, formula, slip)
