"""Which positions of an output count: its tokens or pixels, less those that a mask leaves out."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError


def _padding(shape: torch.Size, keywords: Mapping[str, Any], elementwise: bool) -> Tensor | None:
    """The attention mask, if the output's first positions are its tokens."""
    decoding = any(name.startswith("decoder_") for name in keywords)
    mask = keywords.get("decoder_attention_mask" if decoding else "attention_mask")
    if not shape or not isinstance(mask, Tensor) or mask.shape[1:] != shape[:1]:
        return None
    if elementwise and len(shape) == 1 and not mask.all():
        raise InputError(
            f"The model gives {shape[0]} outputs for {shape[0]} tokens, so they may or may not be padded; "
            "pass mask= with the attention mask if they are, and with all ones if not."
        )
    return mask


def mask_for(
    shape: torch.Size, mask: Tensor | None, keywords: Mapping[str, Any], elementwise: bool
) -> Tensor | None:
    """The mask as (batch, positions). With none given, padding is left out by the attention mask.

    `elementwise` says that each number of the output is a position of its own.
    """
    mask = _padding(shape, keywords, elementwise) if mask is None else mask
    if mask is None:
        return None
    if mask.shape[1:] == shape[:1]:
        mask = mask.reshape(*mask.shape, *[1] * (len(shape) - 1)).expand(-1, *shape)
    if [size for size in mask.shape[1:] if size > 1] != [size for size in shape if size > 1]:
        raise InputError(
            f"The mask has shape {tuple(mask.shape[1:])} for each input, but the output's positions have "
            f"shape {tuple(shape)}; give one truth value for each position."
        )
    if not ((mask == 0) | (mask == 1)).all():
        raise InputError("The mask holds values other than 0 and 1; give True for each position that counts.")
    mask = mask.reshape(len(mask), -1).bool()
    if not mask.any(dim=1).all():
        raise InputError("The mask leaves an input with no position; keep at least one for each.")
    return mask


class Positions:
    """Gathers the positions that count to the front, so that the others cost nothing."""

    def __init__(
        self, shape: torch.Size, mask: Tensor | None, keywords: Mapping[str, Any], elementwise: bool
    ) -> None:
        self.shape, self._places = shape, None
        self._mask = mask_for(shape, mask, keywords, elementwise)
        if self._mask is not None and not self._mask.all():
            ranked = self._mask.sort(dim=1, descending=True, stable=True)
            most = int(self._mask.sum(dim=1).max())
            self._counts, places = ranked.values[:, :most], ranked.indices[:, :most]
            # A short row is filled up with its first position, whose scores are known to be valid.
            self._places = places.where(self._counts, places[:, :1])

    def kept(self, scores: Tensor) -> Tensor:
        scores = scores if scores.ndim == 3 else scores.reshape(len(scores), -1, scores.shape[-1])
        return scores if self._places is None else scores.take_along_dim(self._places[..., None], dim=1)

    def weights(self, kept: Tensor) -> Tensor:
        return (
            kept.new_ones(kept.shape[:2], dtype=torch.float64)
            if self._places is None
            else self._counts.double()
        )

    def spread(self, values: Tensor) -> Tensor:
        """Values at the kept positions in the output's own shape, with -1 or NaN at the others."""
        if self._mask is not None and self._places is not None:
            blank = torch.nan if values.is_floating_point() else -1
            whole = values.new_full((*self._mask.shape, *values.shape[2:]), blank)
            values = whole.index_put((self._mask,), values[self._counts])
        return values.reshape(len(values), *self.shape, *values.shape[2:])
