"""Folders of images."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ...geometry import InputError
from .dataset import Batch, Dataset, Selection

_SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .tif .tiff .webp .avif .heic .pgm .ppm .pbm"
_SAMPLED = 64


def _image_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    above |= {folder.resolve()}
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        if not entry.is_dir():
            if entry.suffix.lower() in _SUFFIXES.split():
                yield entry
        elif entry.resolve() not in above:
            yield from _image_files(entry, above)


def _opened(path: Path) -> Image.Image:
    """The image upright, as grey or RGB from 0 to 255, with white behind what is transparent."""
    with Image.open(path) as stored:
        # The further frames of a camera's JPEG are previews.
        if getattr(stored, "is_animated", False) and stored.format != "MPO":
            raise InputError("has several frames; save each as a file of its own.")
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I;16") or (image.mode, stored.format) == ("I", "PPM"):
        return Image.fromarray(np.asarray(image, np.float32) / 257)
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed scale")
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def _is_grey(image: Image.Image) -> bool:
    return image.mode != "RGB" or not np.ptp(np.asarray(image), axis=2).any()


def _eight_bit_colour(image: Image.Image) -> Image.Image:
    # Pillow truncates fractions.
    return (image.point(lambda level: level + 0.5) if image.mode == "F" else image).convert("RGB")


class Images(Dataset):
    """Rows are float32 (channels, height, width) from 0 to 1. Ids are paths within the folder.

    The usual size, and whether the images are grey, are judged from a sample spread over the folder.
    """

    kind = "images"

    def __init__(self, path: Path, size: tuple[int, int] | None) -> None:
        files = list(_image_files(path))
        if not files:
            raise InputError(f"{path} holds no images; give a folder of PNG or JPEG files, or a data file.")
        ids = [file.relative_to(path).as_posix() for file in files]
        super().__init__(path, np.array(ids), ())
        self.files, self._resized = files, size is not None
        if any("/" in name for name in ids):
            self.written_labels = np.array([name.split("/")[0] if "/" in name else "" for name in ids])

        spread = np.unique(np.linspace(0, len(self) - 1, _SAMPLED).astype(int))
        sample = self._each(spread, lambda image: (image.size[::-1], image.mode != "RGB", _is_grey(image)))
        if not sample.values:
            raise InputError(next(iter(sample.problems.values())))
        sizes, stored_grey, looks_grey = zip(*sample.values, strict=True)
        channels = 1 if any(stored_grey) and all(looks_grey) else 3
        self.shape = (channels, *(size or Counter(sizes).most_common(1)[0][0]))

    def pictures(self, rows: Selection) -> Batch:
        """The rows as a list of RGB PIL images at their own sizes, for a model's own preprocessing."""
        return self._each(self._positions(rows), _eight_bit_colour)

    def _read(self, rows: NDArray) -> Batch:
        batch = self._each(rows, self._pixels)
        return batch._replace(values=np.array(batch.values, np.float32).reshape(-1, *self.shape) / 255)

    def _pixels(self, image: Image.Image) -> NDArray:
        channels, height, width = self.shape
        if image.size != (width, height):
            if not self._resized:
                raise InputError(
                    f"is {image.height}x{image.width} (height x width), but most are {height}x{width}; "
                    f"resize them all with --size {height}x{width}."
                )
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        if channels == 1 and not _is_grey(image):
            raise InputError("is in colour, but the others are grey; save it as grey.")
        return np.broadcast_to(np.moveaxis(np.atleast_3d(np.asarray(image)), 2, 0)[:channels], self.shape)

    def _each(self, rows: NDArray, convert: Callable[[Image.Image], Any]) -> Batch:
        values, problems = [], {}
        for row in rows.tolist():
            try:
                values.append(convert(_opened(self.files[row])))
            except InputError as error:
                problems[row] = f"{self.files[row]} {error}"
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                problems[row] = f"{self.files[row]} cannot be read ({error}); remove it or save it as PNG."
        return Batch(rows[~np.isin(rows, list(problems))], values, problems)
