"""A Hugging Face model by name, with its own preprocessing."""

import re
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ....geometry import InputError


class Pretrained:
    """`model` takes token ids, or pixels from 0 to 1, so that lengths are in the pixels' own units."""

    def __init__(self, name: str, kind: str, needs_head: bool) -> None:
        if find_spec("transformers") is None:
            raise InputError(
                "hf: models need transformers; install the 'hf' extra, with: pip install transformers"
            )
        if kind not in ("images", "text"):
            raise InputError(
                "An hf: model does its own preprocessing; give it a folder of images or a .txt file."
            )
        import transformers

        transformers.utils.logging.disable_progress_bar()
        transformers.utils.logging.set_verbosity_error()
        try:
            config: Any = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            architecture = (config.architectures or ["AutoModel"])[0]
            loaded: Any = getattr(transformers, architecture).from_pretrained(name, output_loading_info=True)
            self.model: nn.Module = loaded[0]
            if loaded[0].main_input_name != ("input_ids" if kind == "text" else "pixel_values"):
                raise InputError(f"hf:{name} does not read {kind}; choose a model that does.")
            self.prepare: Any = _tokenizer(name) if kind == "text" else _image_processor(name)
        except InputError:
            raise
        except (OSError, ValueError, AttributeError, ImportError) as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(
                f"hf:{name} cannot be loaded ({cause}); check its name and your access."
            ) from error
        if missing := sorted(loaded[1]["missing_keys"]):
            raise InputError(
                f"hf:{name} lacks the weights {missing[0]}, which would be random; choose a trained model."
            )
        if needs_head and not re.search("For[A-Z]|Head", architecture):
            raise InputError(f"hf:{name} gives features, not logits; pass --output euclidean.")
        self.class_axis = 1 if "Segmentation" in architecture else None
        self.class_names = None
        if "Classification" in architecture and config.id2label[0] != "LABEL_0":
            self.class_names = [config.id2label[i] for i in range(config.num_labels)]
        self.problem_type = getattr(config, "problem_type", None)
        self.longest = getattr(config, "max_position_embeddings", None) or 1 << 30
        self.embedding = None
        if kind == "text":
            self.longest = min(self.longest, self.prepare.model_max_length)
            embedding = loaded[0].get_input_embeddings()
            self.embedding = next(name for name, module in self.model.named_modules() if module is embedding)
            if config.pad_token_id is None:
                # No batch is padded, but some heads refuse a batch until this is set.
                loaded[0].config.pad_token_id = -1
        elif getattr(self.prepare, "do_normalize", False):
            self.model.register_forward_pre_hook(self._normalised)

    def _normalised(self, _: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        pixels = arguments[0]
        mean, deviation = (
            pixels.new_tensor(v).view(-1, 1, 1) for v in (self.prepare.image_mean, self.prepare.image_std)
        )
        return (pixels - mean) / deviation, *arguments[1:]

    def pixels(self, picture: Any) -> np.ndarray:
        found = self.prepare(picture, do_normalize=False, return_tensors="pt")["pixel_values"][0]
        return found.to(torch.float32).numpy()

    def tokens(self, line: str) -> np.ndarray:
        ids = self.prepare(line)["input_ids"]
        if not 0 < len(ids) <= self.longest:
            raise InputError(
                f"The line has {len(ids)} tokens, but the model takes 1 to {self.longest}; split it."
            )
        return np.array(ids)

    def pieces(self, tokens: np.ndarray) -> list[str]:
        """Each token as text."""
        return [self.prepare.decode([token]) for token in tokens.tolist()]


def _tokenizer(name: str) -> Any:
    import transformers

    return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def _image_processor(name: str) -> Any:
    import transformers

    return transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
