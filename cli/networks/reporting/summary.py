"""What an audit found, in figures that JSON can hold."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....numeric import detection
from ...data.dataset import UNLABELLED
from ..job import AttackJob
from ..models.subject import Subject
from ..rows import OK

_MOST_CLASSES = 30
_FEWEST_TO_CORRELATE = 20


class Findings:
    """The rows that were analysed, as arrays. `rows` are their places in the data."""

    def __init__(self, subject: Subject, table: Any) -> None:
        good = table["status"].to_numpy() == OK
        self.subject, self.rows, self._table = subject, np.flatnonzero(good), table.filter(good)
        self.total, self.failures = len(table), table.select(["id", "status"]).filter(~good)
        self.one_class_each = table.schema.field("prediction").type == pa.int64()
        self.labels = self._table["label"].fill_null(UNLABELLED).to_numpy() if "label" in self else None

    def __contains__(self, name: str) -> bool:
        return name in self._table.column_names

    def __getitem__(self, name: str) -> NDArray:
        column = self._table[name].combine_chunks()
        if not pa.types.is_list(column.type):
            return column.to_numpy(zero_copy_only=False)
        # Short texts may have fewer eigenvalues than long ones, and the rest are zero.
        lengths, flat = column.value_lengths().to_numpy(), column.flatten().to_numpy(zero_copy_only=False)
        padded = np.zeros((len(lengths), lengths.max()), flat.dtype)
        padded[np.arange(lengths.max()) < lengths[:, None]] = flat
        return padded

    def indicators(self) -> dict[str, NDArray]:
        return detection.indicators({name: self[name] for name in detection.COLUMNS})

    def ranking(self) -> tuple[str, NDArray]:
        """The best evidence of fragility that there is, and the places by it, most fragile first."""
        if "smallest_epsilon" in self:
            return "smallest attack", np.argsort(self["smallest_epsilon"], kind="stable")
        name = "boundary distance" if self.subject.classifies else "top eigenvalue"
        return name, np.argsort(-self.indicators()[name], kind="stable")

    def class_name(self, number: int) -> str:
        return str(number) if self.subject.class_names is None else self.subject.class_names[number]


def _finite(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def figure(value: float | None) -> str:
    return "not finite" if value is None else f"{value:.3g}"


def summarise(found: Findings) -> dict[str, Any]:
    name, order = found.ranking()
    summary: dict[str, Any] = {
        "inputs": found.total,
        "failed": len(found.failures),
        "first_failures": found.failures.slice(0, 10).to_pylist(),
        "undefined_rotation_rates": int(np.isnan(found["rotation_rate"]).sum()),
        "median_top_eigenvalue": _finite(np.median(found["eigenvalues"][:, 0])),
        "ranked_by": name,
        "most_fragile": found["id"][order[:10]].tolist(),
    }
    if found.labels is not None and (known := found.labels != UNLABELLED).any():
        wrong = (found["prediction"] != found.labels)[known]
        scores = detection.finding(
            {name: values[known] for name, values in found.indicators().items()}, wrong
        )
        summary |= {"accuracy": float(1 - wrong.mean()), "errors": int(wrong.sum()), "indicators": scores}
    if "smallest_epsilon" in found:
        budgets = found["smallest_epsilon"]
        summary["median_smallest_attack"] = _finite(np.median(budgets))
        if len(budgets) >= _FEWEST_TO_CORRELATE:
            summary["predicting_attacks"] = detection.predicting(found.indicators(), -budgets)
    job = found.subject.job
    if isinstance(job, AttackJob) and job.epsilon:
        changed, reached, predicted = (
            found[f"attack_{name}"].T for name in ("changed", "kl", "predicted_kl")
        )
        summary["attacks"] = [
            {
                "epsilon": budget,
                "fooling_rate": float(changed[i].mean()) if found.subject.classifies else None,
                "median_kl": _finite(np.median(reached[i])),
                "median_predicted_kl": _finite(np.median(predicted[i])),
            }
            for i, budget in enumerate(job.epsilon)
        ]
    return summary


def by_class(found: Findings) -> list[dict[str, Any]]:
    """By label if there are labels, and else by prediction; the classes nearest a boundary come first."""
    if not found.one_class_each:
        return []
    predictions, distances, tops = found["prediction"], found["boundary_distance"], found["eigenvalues"][:, 0]
    classes = predictions if found.labels is None else found.labels
    rows = [
        {
            "name": found.class_name(number),
            "count": len(members := np.flatnonzero(classes == number)),
            "accuracy": None if found.labels is None else np.mean(predictions[members] == number),
            "distance": np.median(distances[members]),
            "top": np.median(tops[members]),
        }
        for number in np.unique(classes[classes != UNLABELLED])
    ]
    return sorted(rows, key=lambda row: row["distance"])[:_MOST_CLASSES]


def as_text(summary: dict[str, Any]) -> str:
    lines = [f"Analysed {summary['inputs'] - summary['failed']:,} inputs."]
    if "accuracy" in summary:
        lines[0] += f" Accuracy {summary['accuracy']:.1%}."
    if summary["failed"]:
        first = summary["first_failures"][0]
        lines.append(
            f"{summary['failed']:,} more failed; see the status column. {first['id']}: {first['status']}"
        )
    lines.append(
        f"Most fragile, by {summary['ranked_by']}: {', '.join(map(str, summary['most_fragile'][:5]))}"
    )
    if summary.get("median_smallest_attack") is not None:
        lines.append(
            f"Half the predictions change within a distance of {summary['median_smallest_attack']:.3g}."
        )
    for attack in summary.get("attacks", ()):
        fooled = "" if attack["fooling_rate"] is None else f"{attack['fooling_rate']:.1%} fooled, "
        lines.append(
            f"ε = {attack['epsilon']:g}: {fooled}median KL {figure(attack['median_kl'])} "
            f"against {figure(attack['median_predicted_kl'])} predicted."
        )
    if summary.get("indicators"):
        lines.append("AUROC for picking out the misclassified inputs (95% interval):")
        for name, score in summary["indicators"].items():
            low, high = score["interval"]
            lines.append(f"  {name:<18} {score['auroc']:.2f} ({low:.2f} to {high:.2f})")
    return "\n".join([*lines, f"Table:  {summary['table']}", f"Report: {summary['report']}"])
