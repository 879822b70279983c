"""The HTML report of an audit: one file, of a size that does not grow with the data."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .... import plots
from ....geometry import FisherlabError
from ... import reports
from ...data.dataset import UNLABELLED
from ..models.subject import Group, spread
from .cards import cards
from .summary import Findings, by_class, figure


class _Extras:
    """What is worked out for a few inputs only. What the model does not allow is left out, with why."""

    def __init__(self, found: Findings) -> None:
        self._found, self._subject = found, found.subject
        self.omissions: dict[str, str] = {}
        self._budgets: dict[int, float] = {}

    def _groups(self, places: NDArray) -> list[Group]:
        return self._subject.groups(self._found.rows[places])[0]

    def _attacked(self, group: Group) -> Any:
        subject = self._subject
        if not subject.classifies:
            return None
        try:
            attacked = subject.net.smallest_attack(group.x, subject.bounds, **group.options)
        except FisherlabError as error:
            self.omissions["Some attacks"] = str(error)
            return None
        self._budgets.update(zip(group.rows.tolist(), attacked.epsilon, strict=True))
        return attacked

    def gallery(self, places: NDArray) -> list[dict[str, Any]]:
        made = {}
        for group in self._groups(places):
            made |= cards(self._found, group, self._attacked(group))
        return [made[row] for row in self._found.rows[places]]

    def smallest_attacks(self, count: int) -> NDArray:
        if "smallest_epsilon" in self._found:
            return self._found["smallest_epsilon"]
        sample = spread(len(self._found.rows), count)
        rows = self._found.rows[sample]
        for group in self._groups(sample[~np.isin(rows, list(self._budgets))]):
            self._attacked(group)
        return np.array([self._budgets[row] for row in rows.tolist() if row in self._budgets])

    def layers(self, count: int) -> dict[str, Any] | None:
        groups = self._groups(spread(len(self._found.rows), count))
        try:
            profiles = [self._subject.net.profile(group.x, **group.options) for group in groups]
        except (FisherlabError, RuntimeError) as error:
            self.omissions["The layer profile"] = str(error).splitlines()[0]
            return None
        names = profiles[0].layers
        sensitivity, rank, exact = (
            np.concatenate([getattr(profile, part) for profile in profiles if profile.layers == names])
            for part in ("sensitivity", "rank", "rank_exact")
        )
        # The last layer is the output itself, which would nearly always come first.
        typical = np.median(sensitivity, axis=0)[: max(len(names) - 1, 1)]
        return {
            "figure": reports.embedded(plots.layer_profile(names, sensitivity, rank)),
            "inputs": len(rank),
            "exact": exact.all(),
            "most_sensitive": [(names[i], typical[i]) for i in np.argsort(-typical, kind="stable")[:3]],
        }


def render(
    found: Findings,
    summary: dict[str, Any],
    shard_rows: int,
    derivations: Sequence[dict[str, Any]],
    credit: str,
) -> str:
    """The samples grow with the data and shrink with the model, to cost a small share of the run."""
    subject, extras, total = found.subject, _Extras(found), len(found.rows)
    indicators, wrong, roc = found.indicators(), None, None
    if found.labels is not None:
        known = found.labels != UNLABELLED
        wrong = known & (found["prediction"] != found.labels)
        if scored := {name: indicators[name][known] for name in summary.get("indicators", ())}:
            roc = reports.embedded(plots.roc_curves(scored, wrong[known]))
    gallery = extras.gallery(found.ranking()[1][: int(np.clip(total // 10, 8, 24))])
    budgets = extras.smallest_attacks(int(np.clip(total // 10, 8, 100)))
    fooling = plots.fooling_rates(budgets, found["boundary_distance"]) if np.isfinite(budgets).any() else None
    shown = {
        name.replace("_", " "): found[name]
        for name in ("boundary_distance", "entropy", "trace", "rotation_rate")
    }
    model = subject.job.model if subject.hub else Path(subject.job.model).name
    return reports.render(
        "networks/reporting/report.html.jinja",
        title=f"{model} on {subject.job.data.resolve().name}",
        summary=summary,
        figure=figure,
        job=subject.job,
        layer=subject.layer,
        bounds=subject.bounds,
        set_aside=subject.data.set_aside,
        estimated=not found["rank_exact"].all() or found["trace_error"].any(),
        gallery=gallery,
        spectra=reports.embedded(plots.spectra(found["eigenvalues"])),
        distributions=reports.embedded(plots.distributions(shown, wrong)),
        roc=roc,
        classes=by_class(found),
        fooling=fooling and reports.embedded(fooling),
        attacked=len(budgets),
        layers=extras.layers(int(np.clip(shard_rows // 8, 1, 16))),
        omissions=extras.omissions,
        derivations=derivations,
        credit=credit,
    )
