"""One map after another."""

from typing import Any

from torch import Tensor, nn

from ..network.models.state import Model, module_of


class Composition(nn.Module):
    """outer(inner(x), **keywords). Their layers are named "inner.…" and "outer.…"."""

    def __init__(self, inner: Model, outer: Model) -> None:
        super().__init__()
        self.inner, self.outer, self._steps = module_of(inner), module_of(outer), (inner, outer)

    def forward(self, x: Tensor, **keywords: Any) -> Any:
        return self._steps[1](self._steps[0](x), **keywords)


def composed(inner: Model, outer: Model) -> Model:
    """A function hides its modules, which are borrowed as they run only if the whole is a function too."""
    if module_of(inner) is None or module_of(outer) is None:
        return lambda x, **keywords: outer(inner(x), **keywords)
    return Composition(inner, outer)
