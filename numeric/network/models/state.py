"""Borrows a user's model for analysis, and hands it back as it came."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ....geometry import InputError
from .precision import full_precision

Model = Callable[..., Any]


def module_of(model: Model) -> nn.Module | None:
    """The model itself, or the module whose method it is."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, nn.Module) else None


def weights_of(model: Model) -> Iterator[Tensor]:
    module = module_of(model)
    tensors = chain(module.parameters(), module.buffers()) if module is not None else ()
    return (tensor for tensor in tensors if tensor.is_floating_point())


class _Loan:
    """Puts modules in evaluation mode with stand-ins for their tensors, which are thus never touched."""

    def __init__(self, dtype: torch.dtype | None, frozen: bool) -> None:
        self._dtype, self._frozen, self._thread = dtype, frozen, threading.get_ident()
        self._modes: dict[nn.Module, bool] = {}
        self._originals: list[tuple[Any, str, Tensor]] = []
        # By identity, so that tied weights stay tied.
        self._stand_ins: dict[Tensor, Tensor] = {}

    def take(self, root: nn.Module, _: Any = None) -> None:
        if root in self._modes or threading.get_ident() != self._thread:
            return
        for module in root.modules():
            if module in self._modes:
                continue
            self._modes[module] = module.training
            if module.training:
                module.training = False
            for table in (module._parameters, module._buffers):
                for name, tensor in list(table.items()):
                    if tensor is not None:
                        self._originals.append((table, name, tensor))
                        table[name] = self._stand_in(tensor, table is module._buffers)  # type: ignore

    def _stand_in(self, tensor: Tensor, is_buffer: bool) -> Tensor:
        if nn.parameter.is_lazy(tensor):
            raise InputError("The model has lazy weights that were never made; load its trained ones.")
        if tensor not in self._stand_ins:
            twin = tensor.detach() if self._frozen else tensor
            if twin.is_floating_point() and (self._dtype or twin.dtype.itemsize < 4):
                twin = twin.to(self._dtype or torch.float32)
            self._stand_ins[tensor] = twin.clone() if is_buffer or twin.is_inference() else twin
        return self._stand_ins[tensor]

    def has(self, kind: type) -> bool:
        return any(isinstance(module, kind) for module in self._modes)

    def give_back(self) -> None:
        for table, name, tensor in self._originals:
            table[name] = tensor
        for module, training in self._modes.items():
            if training:
                module.training = True


@contextmanager
def analysing(model: Model, dtype: torch.dtype | None = None, *, frozen: bool = True) -> Iterator[None]:
    """Evaluation mode with autograd on, at full precision, by the kernels that have higher derivatives.

    Weights are used in `dtype`, or else in at least float32. `frozen` ones get no gradients.
    """
    loan, module = _Loan(dtype, frozen), module_of(model)
    with ExitStack() as stack:
        for context in (full_precision(), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH)):
            stack.enter_context(context)
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        stack.callback(loan.give_back)
        if module is None:
            # A function hides its modules, so each is borrowed when it is first called.
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(loan.take))
        else:
            loan.take(module)
        if torch.cuda.is_initialized() and loan.has(nn.RNNBase):
            # cuDNN's recurrent layers have no backward pass in evaluation mode.
            stack.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield
