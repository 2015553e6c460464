"""Minari stores each observation that is an image as a JPEG file."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.readers.blocks import Name
from shail.data.readers.limits import require_within_limits


def without_jpeg(dataset: Name, steps: NDArray[Any]) -> NDArray[Any]:
    """The pixels of each step, if it is a JPEG file. Any other array comes back as it is."""
    files = steps.ravel() if steps.dtype == object else steps
    if not (len(files) and (files.dtype == object or files.ndim == 2) and _is_jpeg(files[0])):
        return steps
    from PIL import Image

    pictures = []
    for file in files:
        with Image.open(io.BytesIO(bytes(file)), formats=["JPEG"]) as image:
            values = image.width * image.height * len(image.getbands())
            require_within_limits(dataset, values=len(files) * values)
            pictures.append(np.asarray(image))
    return np.stack(pictures)


def _is_jpeg(step: Any) -> bool:
    if not (isinstance(step, bytes) or getattr(step, "dtype", None) == np.uint8):
        return False
    return bytes(step).startswith(b"\xff\xd8\xff") and bytes(step).endswith(b"\xff\xd9")
