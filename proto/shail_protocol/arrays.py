"""NumPy arrays to and from `Array` messages."""

from math import isfinite, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol import simulator_pb2 as pb
from shail_protocol.errors import ShailError

_DTYPES: dict[int, np.dtype[Any]] = {
    pb.FLOAT64: np.dtype("<f8"),
    pb.FLOAT32: np.dtype("<f4"),
    pb.INT64: np.dtype("<i8"),
    pb.INT32: np.dtype("<i4"),
    pb.UINT64: np.dtype("<u8"),
    pb.UINT8: np.dtype("u1"),
}
_CODES = {dtype: pb.DType.ValueType(code) for code, dtype in _DTYPES.items()}
_CODES[np.dtype(bool)] = pb.UINT8
_MOST_AXES = 8
_FEW = 32
"""Python checks this many numbers sooner than NumPy does."""


def pack(array: NDArray[Any], into: pb.Array | None = None) -> pb.Array:
    """Flags travel as UINT8. Give a field of a larger message as `into`, to spare it a copy."""
    if (code := _CODES.get(array.dtype)) is None:
        raise ShailError(f"The protocol has no type for {array.dtype}. Convert it to float64.")
    message = pb.Array() if into is None else into
    message.dtype, message.data = code, array.tobytes()
    message.shape.extend(array.shape)
    return message


def unpack(message: pb.Array, name: str, shape: tuple[int | None, ...] | None) -> NDArray[Any]:
    """A read-only array of finite numbers. None in `shape`, or for it, allows any size."""
    dtype, found, data = _DTYPES.get(message.dtype), tuple(message.shape[:]), message.data
    if dtype is None:
        raise ShailError(f"{name} is missing or has no known dtype. Send an Array with a DType.")
    if len(found) > _MOST_AXES:
        raise ShailError(f"{name} has {len(found)} axes. Send at most {_MOST_AXES}.")
    if shape is not None and found != shape and not _fits(found, shape):
        raise ShailError(f"{name} has shape {found}, not {str(shape).replace('None', 'any')}.")
    if not data or len(data) != prod(found) * dtype.itemsize:
        raise ShailError(
            f"{name} has {len(data)} bytes for shape {found}. "
            f"Send at least one number, in {dtype.itemsize} bytes each."
        )
    array: NDArray[Any] = np.ndarray(found, dtype, data)
    if dtype.kind == "f" and not _all_finite(array):
        raise ShailError(f"{name} holds NaN or an infinity. Send finite numbers.")
    return array


def unpack_integers(message: pb.Array, name: str, count: int | None, valid: range) -> NDArray[Any]:
    """A list of integers that all lie in `valid`."""
    array = unpack(message, name, (count,))
    if array.dtype.kind == "f":
        raise ShailError(f"{name} holds floats. Send integers.")
    numbers = array.tolist() if len(array) <= _FEW else (int(array.min()), int(array.max()))
    for extreme in min(numbers), max(numbers):
        if extreme not in valid:
            raise ShailError(f"{name} holds {extreme}. Send {valid[0]} to {valid[-1]}.")
    return array


def _all_finite(array: NDArray[Any]) -> bool:
    if array.size <= _FEW:
        return all(map(isfinite, array.ravel().tolist()))
    return bool(np.isfinite(array).all())


def _fits(found: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(found) == len(shape) and all(
        wanted in (size, None) for size, wanted in zip(found, shape, strict=True)
    )
