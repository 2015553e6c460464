"""Files that appear whole or not at all, and JSON that carries its format's version."""

import csv
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from shail_protocol.errors import ShailError

FORMAT_VERSION = 2
"""The newest. A file is written as the oldest version whose readers would not misread it."""

type PathLike = str | os.PathLike[str]


class _Versioned(msgspec.Struct):
    format_version: int


def refuse_to_overwrite(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise ShailError(f"{path} exists. Choose another name, or pass --force to replace it.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A hidden name beside `path` to write a file or folder under. Success renames it to `path`.

    A file that is replaced keeps its permissions, and a link keeps pointing to it.
    """
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise ShailError(f"{path} is a device or a pipe. Give the name of a file.")
    target = path.resolve()
    draft = target.parent / f".{secrets.token_hex(4)}.{target.name}"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_file():
            draft.touch(0o600)
        yield draft
        if target.is_file():
            copy_permissions(target, draft)
        draft.replace(target)
    except OSError as error:
        raise ShailError(
            f"Cannot write {path}: {error.strerror or error}. Mend that, or choose another place."
        ) from None
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        elif draft.exists():
            draft.unlink()


def copy_permissions(old: Path, new: Path) -> None:
    """The mode, and the group and the owner as far as we may give a file away."""
    found = old.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(new, -1, found.st_gid)
            os.chown(new, found.st_uid, -1)
    shutil.copymode(old, new)


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with staged(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def to_json(record: Any) -> bytes:
    """NumPy's arrays and numbers become plain ones."""
    return msgspec.json.encode(record, enc_hook=lambda array: array.tolist())


def versioned(record: msgspec.Struct, version: int = 1) -> dict[str, Any]:
    return {"format_version": version, **msgspec.structs.asdict(record)}


def write_json(path: Path, record: msgspec.Struct, version: int = 1) -> None:
    path.write_bytes(msgspec.json.format(to_json(versioned(record, version))) + b"\n")


def read_json[Record](path: Path, kind: type[Record]) -> Record:
    try:
        text = path.read_bytes()
        require_known_version(path, msgspec.json.decode(text, type=_Versioned).format_version)
        return msgspec.json.decode(text, type=kind, dec_hook=lambda _, rows: np.array(rows, float))
    except OSError as error:
        raise ShailError(
            f"Cannot read {path}: {error.strerror}. Give a folder that `shail train` wrote."
        ) from None
    except (ValueError, TypeError, IndexError, msgspec.MsgspecError, RecursionError) as error:
        raise ShailError(
            f"{path} is damaged, or is not shail's: {error}. Restore it, or train again."
        ) from None


def format_version_of(path: Path) -> int | None:
    """None for anything but a JSON file that carries one."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Versioned).format_version
    except OSError, msgspec.MsgspecError, RecursionError:
        return None


def require_known_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise ShailError(
            f"{path} has format version {version}, and this shail reads up to {FORMAT_VERSION}. "
            "Upgrade shail."
        )
