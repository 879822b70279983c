"""The output family and input metric that the options name."""

from pathlib import Path
from typing import Any

import numpy as np

from ....geometry import InputError, VonMisesFisher, families
from ....numeric import input_metrics
from ....numeric.network.outputs.heads import OUTPUTS
from ...data.arrays import mapped
from ...families.family_input import family_in

_INPUT_METRICS = ("euclidean", "sphere", "smoothness", "covariance", "learnt")


def file_in(option: str) -> Path | None:
    return Path(option) if option.lower().endswith((".toml", ".npy")) else None


def _family(option: str, what: str, others: tuple[str, ...]) -> Any:
    if (file := file_in(option)) is not None:
        return family_in(file)
    if option.partition("(")[0] not in families.CATALOGUE:
        raise InputError(f"{what} {option!r} is unknown; give a family or one of {', '.join(others)}.")
    return families.named(option)


def output_family(option: str) -> Any:
    if option in OUTPUTS:
        return option
    return VonMisesFisher() if option == "vmf" else _family(option, "--output", (*OUTPUTS, "vmf"))


def input_metric(option: str, sample: Any) -> Any:
    """`sample()` gives inputs, for a metric that comes from the data."""
    name, _, length = option.partition(":")
    if option.lower().endswith(".npy"):
        return np.array(mapped(Path(option)))
    if name == "smoothness" and length:
        try:
            return input_metrics.smoothness(float(length))
        except ValueError:
            raise InputError(
                f"--input-metric {option!r} has no valid length; write it like smoothness:2."
            ) from None
    if option == "covariance":
        return input_metrics.covariance(sample())
    if option == "learnt":
        from ....numeric import InWaMaDi

        return InWaMaDi(random_state=0).fit(sample()).metric_
    if option in _INPUT_METRICS:
        return None if option == "euclidean" else option
    return _family(option, "--input-metric", _INPUT_METRICS)
