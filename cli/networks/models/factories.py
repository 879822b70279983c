"""A model from a Python file or module, and its weights."""

import importlib.util
import pickle
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import safetensors.torch
import torch
from torch import nn

from ....geometry import InputError


def split_reference(reference: str) -> tuple[Path | str, str]:
    """A file's path or a module's name, and the factory's name."""
    place, _, factory = reference.rpartition(":")
    is_file = place.endswith(".py")
    if not factory.isidentifier() or not (is_file or all(map(str.isidentifier, place.split(".")))):
        raise InputError(
            f"--model '{reference}' is not FILE.py:FACTORY, package.module:FACTORY or hf:NAME; "
            "write it like model.py:build."
        )
    return Path(place) if is_file else place, factory


def _imported(place: Path | str) -> ModuleType:
    sys.path.append(str(place.resolve().parent if isinstance(place, Path) else Path.cwd()))
    if isinstance(place, str):
        return importlib.import_module(place)
    specification = importlib.util.spec_from_file_location(f"fisherlab_model_{place.stem}", place)
    assert specification is not None and specification.loader is not None
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def load_model(reference: str, weights: Path | None) -> nn.Module:
    """Runs the model's file, as an import would. A weights file is only ever read as tensors."""
    place, factory = split_reference(reference)
    try:
        made = getattr(_imported(place), factory)
        model = made if isinstance(made, nn.Module) else made()
        twin = made() if weights is None and model is not made else model
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{reference} fails with {type(error).__name__}: {error}; correct the name or the file."
        ) from error
    if not isinstance(model, nn.Module):
        raise InputError(f"{reference} gives a {type(model).__name__}; make it return a torch.nn.Module.")
    if twin is not model and not all(map(_are_same, model.parameters(), twin.parameters())):
        raise InputError(f"{reference} makes random weights each time; give trained ones with --weights.")
    if weights is not None:
        try:
            model.load_state_dict(_named_as(model, _read_weights(weights)))
        except RuntimeError as error:
            cause = " ".join(str(error).split()[5:])
            raise InputError(
                f"{weights} does not fit {reference} ({cause:.200}); give that model's weights."
            ) from None
    return model


def _are_same(first: torch.Tensor, second: torch.Tensor) -> bool:
    return not nn.parameter.is_lazy(first) and torch.equal(first, second)


def _named_as(model: nn.Module, state: Mapping[str, torch.Tensor]) -> Mapping[str, torch.Tensor]:
    """A checkpoint of a parallel or compiled model has its wrappers' names in front."""
    if state.keys() <= model.state_dict().keys():
        return state
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", str(name)): tensor for name, tensor in state.items()}


def _read_weights(path: Path) -> Mapping[str, torch.Tensor]:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; check the path.") from None
    except (
        pickle.UnpicklingError,
        safetensors.SafetensorError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
        OSError,
    ):
        state = None
    if isinstance(state, Mapping):
        state = next(
            (state[key] for key in ("state_dict", "model_state_dict", "model") if key in state), state
        )
    if not isinstance(state, Mapping):
        raise InputError(
            f"{path} is not a plain file of tensors; save it with torch.save(model.state_dict(), path)."
        )
    return state
