"""Finds a layer by name, and reads or replaces its output while the model runs."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from itertools import count
from typing import Any

from torch import Tensor, nn

from ....geometry import InputError
from .state import Model, module_of


class _Reached(BaseException):
    """Ends a forward pass at the layer, past any `except Exception` in the model."""


def first_tensor(output: Any) -> Any:
    """What a module returns, or the first item of its tuple or mapping."""
    if isinstance(output, Mapping):
        output = tuple(output.values())
    return first_tensor(output[0]) if isinstance(output, tuple | list) and output else output


def _replaced(output: Any, tensor: Tensor) -> Any:
    if isinstance(output, Mapping):
        result: Any = copy(output)
        key = next(iter(output))
        result[key] = _replaced(output[key], tensor)
        return result
    if isinstance(output, tuple | list):
        return getattr(output, "_make", type(output))([_replaced(output[0], tensor), *output[1:]])
    return tensor


def modules_of(model: Model) -> dict[str, nn.Module]:
    module = module_of(model)
    if module is None:
        raise InputError("A plain function has no named layers; pass the torch module itself.")
    return {name: layer for name, layer in module.named_modules(remove_duplicate=False) if name}


def batch_axis(output: Any, rows: int) -> int | None:
    """Where a layer's output has its batch: first, or second as in torch's sequence layers."""
    if not isinstance(output, Tensor) or not output.is_floating_point():
        return None
    return next((axis for axis, size in enumerate(output.shape[:2]) if size == rows), None)


@contextmanager
def watching(module: nn.Module, change: Callable[[Any, int], Tensor | None]) -> Iterator[None]:
    """`change(output, call)` sees each output, with calls counted from 1, and may return another."""
    calls = count(1)

    def hook(_: nn.Module, __: Any, output: Any) -> Any:
        changed = change(first_tensor(output), next(calls))
        # The copy is for a next layer that works in place.
        return None if changed is None else _replaced(output, changed.clone())

    with module.register_forward_hook(hook):
        yield


class Layer:
    """A name from `named_modules()`. For a module that runs more than once, "relu#2" is its second call."""

    def __init__(self, model: Model, name: str) -> None:
        modules = modules_of(model)
        stem, _, call = str(name).rpartition("#")
        numbered = name not in modules and call.isdecimal() and int(call) > 0 and bool(stem)
        self.name, self._call = (stem, int(call)) if numbered else (str(name), None)
        if self.name not in modules:
            endings = [known for known in modules if known.endswith(f".{self.name}")]
            near = endings[:3] or difflib.get_close_matches(self.name, modules, cutoff=0)
            advice = (
                f"did you mean {' or '.join(map(repr, near))}?" if near else "it has none, so omit layer."
            )
            raise InputError(f"The model has no layer {name!r}; {advice}")
        self._module = modules[self.name]
        #: The batch axis of the layer's output. A probe of one or two inputs settles it.
        self.axis: int | None = None

    def output(self, run: Callable[[], Any], rows: int) -> Tensor:
        """The layer's output with the batch axis first. The rest of the model is not run."""
        found = []

        def stop(output: Any, call: int) -> None:
            if call == (self._call or 1):
                found.append(output)
                raise _Reached

        with watching(self._module, stop), suppress(_Reached):
            run()
        if not found:
            raise InputError(
                f"The forward pass does not call layer {self.name!r}{' that often' * bool(self._call)}; "
                "choose a module that runs, not a container or one whose weights are only read."
            )
        self.axis = batch_axis(found[0], rows) if self.axis is None else self.axis
        if self.axis is None or found[0].shape[self.axis] != rows:
            raise InputError(
                f"Layer {self.name!r} does not give one row of floats for each input; choose a later layer."
            )
        point = found[0].movedim(self.axis, 0)
        return point if point.ndim > 1 else point[:, None]

    @contextmanager
    def giving(self, point: Tensor) -> Iterator[None]:
        """Inside, the layer's output is `point`, whatever its input."""

        def replace(output: Any, call: int) -> Tensor | None:
            if self._call is None and call > 1:
                raise InputError(
                    f"Layer {self.name!r} runs more than once in a forward pass; "
                    f"choose a call, as in layer='{self.name}#1' or '{self.name}#2'."
                )
            return point.movedim(0, self.axis or 0).view_as(output) if call == (self._call or 1) else None

        with watching(self._module, replace):
            yield
