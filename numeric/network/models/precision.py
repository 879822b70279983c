"""Undoes, for a while, the settings with which a program trades digits for speed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_BACKENDS: Any = torch.backends
_CPU_KERNELS = (_BACKENDS.mkldnn.matmul, _BACKENDS.mkldnn.conv, _BACKENDS.mkldnn.rnn)
_GPU_KERNELS = (_BACKENDS.cuda.matmul, _BACKENDS.cudnn.conv, _BACKENDS.cudnn.rnn)


@contextmanager
def full_precision() -> Iterator[None]:
    """Outside inference mode and autocast, with float32 kernels that do not round to TF32 or bfloat16."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        for kernels in _CPU_KERNELS + _GPU_KERNELS * torch.cuda.is_initialized():
            if (setting := kernels.fp32_precision) not in ("none", "ieee"):
                stack.callback(_restore, kernels, setting)
                kernels.fp32_precision = "ieee"
        yield


def _restore(kernels: Any, setting: str) -> None:
    """A setting that was inherited from a wider one must go on following it."""
    kernels.fp32_precision = "none"
    if kernels.fp32_precision != setting:
        kernels.fp32_precision = setting
