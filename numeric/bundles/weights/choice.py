"""The weights that are varied, and changes of them as flat vectors or by name."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ....geometry import InputError
from ...network.models.inputs import as_tensor


class Weights:
    """Copies of a borrowed module's weights take their place, so that later training changes nothing here.

    `names` are those of parameters, or of modules for all that they hold.
    """

    def __init__(self, module: nn.Module, names: str | Sequence[str] | None) -> None:
        copies = {id(p): p.detach().clone() for p in module.parameters() if p.is_floating_point()}
        for part in module.modules():
            for name, tensor in part._parameters.items():
                part._parameters[name] = copies.get(id(tensor), tensor)  # type: ignore
        self._tables = [(t, dict(t)) for part in module.modules() for t in (part._parameters, part._buffers)]
        known = {n: p for n, p in module.named_parameters(remove_duplicate=False) if p.is_floating_point()}
        wanted = set(known.values())
        if names is not None:
            wanted = {
                p
                for name in (names if isinstance(names, list | tuple) else [str(names)])
                for p in _named(known, name)
            }
        self.by_name = {name: p.requires_grad_() for name, p in module.named_parameters() if p in wanted}
        if not self.by_name:
            raise InputError("There are no weights to vary; name some, in a model that has parameters.")
        self.tensors: list[Tensor] = list(self.by_name.values())
        self._sizes = [tensor.numel() for tensor in self.tensors]
        self.size, self.like = sum(self._sizes), self.tensors[0].detach()

    def put_back(self) -> None:
        """Into the module again, when it is next borrowed."""
        for table, copies in self._tables:
            table.update(copies)  # type: ignore

    def split(self, flat: Tensor) -> list[Tensor]:
        parts = flat.to(self.like).split(self._sizes)
        return [part.view(tensor.shape) for part, tensor in zip(parts, self.tensors, strict=True)]

    def read(self, change: Any) -> Tensor:
        """A flat vector, from one or from a dict by name in which zeros may be left out."""
        if isinstance(change, Mapping):
            flat = self.like.new_zeros(self.size)
            parts = dict(zip(self.by_name, self.split(flat), strict=True))
            for name, given in change.items():
                tensor = as_tensor(given, f"The changes of {name}").detach()
                if name not in parts or tensor.shape != parts[name].shape:
                    raise InputError(
                        f"No chosen weight is called {name!r} and has shape {tuple(tensor.shape)}; "
                        "use the names and shapes in .shapes."
                    )
                parts[name].copy_(tensor)
        else:
            flat = as_tensor(change, "The changes of the weights").detach()
        if flat.shape != (self.size,) or not flat.sum().isfinite():
            raise InputError(
                f"The change has shape {tuple(flat.shape)}; give {self.size:,} finite values, or a dict."
            )
        return flat

    def by_layer(self, values: Sequence[Tensor]) -> dict[str, Tensor]:
        """A value for each tensor, added up for each module."""
        totals: dict[str, Any] = {}
        for name, value in zip(self.by_name, values, strict=True):
            layer = name.rpartition(".")[0] or name
            totals[layer] = totals.get(layer, 0) + value
        return totals


def _named(known: Mapping[str, Tensor], name: Any) -> list[Tensor]:
    name = str(name).removeprefix("_orig_mod.")
    found = [tensor for full, tensor in known.items() if full == name or full.startswith(f"{name}.")]
    if not found:
        near = " or ".join(map(repr, difflib.get_close_matches(name, known, cutoff=0)))
        raise InputError(f"The model has no weights under {name!r}; did you mean {near or 'another model'}?")
    return found


def joined(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.reshape(-1) for part in parts])
