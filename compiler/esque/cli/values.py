"""The values of `esque run --entry`: read from JSON and data files, and written to them."""

from __future__ import annotations

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from esque.api.records import Struct, Variant
from esque.check.types import Type, dims_of, element_of
from esque.cli import files, table
from esque.cli.terminal import Failure, UsageError
from esque.scalars import STRING, Scalar
from esque.stack import with_big_stack
from esque_syntax.source import decode

_TABLES = (".csv", ".tsv", ".txt")
_RESULT = "result"  # the key in a .npz, and the start of the keys of the result's parts


def generic(text: str) -> int | str:
    """The value of `N=3` or `T=f64`."""
    return int(text) if text.removeprefix("-").isdecimal() else text


def read(name: str, text: str, type: Type) -> Any:
    if type == STRING and not text.startswith('"'):
        return text
    suffix = _suffix(text)
    if suffix not in (".npy", ".npz", ".json", *_TABLES):
        try:
            return with_big_stack(json.loads, text)
        except (ValueError, RecursionError) as error:
            if text.isidentifier() and not isinstance(type, Scalar):
                return text  # a variant without fields
            with suppress(ValueError):
                return float(text)  # JSON has no `.5`, `1.` or `nan`
            kinds = "nor a .npy, .csv, .json or .npz file"
            if dims_of(type) and re.fullmatch(r"[-+0-9.eE, ]+", text):
                kinds += f": write {name}=[{text[:60]}]"
            raise UsageError(f"`{name}={text[:60]}` is neither JSON ({error}) {kinds}") from None
    path = os.path.expanduser(text)
    files.require_file(path)
    try:
        return _read_file(path, suffix, type)
    except (ValueError, RecursionError) as error:
        raise Failure(f"{path} (for `{name}`): {error}") from None


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _read_file(path: str, suffix: str, type: Type) -> Any:
    if suffix in (".npy", ".npz"):
        return _read_numpy(path)
    with open(path, "rb") as file:
        data = file.read()
    if suffix == ".json":
        return with_big_stack(json.loads, decode(data).text)
    element = element_of(type)
    return table.read(data, len(dims_of(type)), element if isinstance(element, Scalar) else None)


def _read_numpy(path: str) -> Any:
    with open(path, "rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("this is not a NumPy file: save it with numpy.save")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else _nest(dict(loaded))
        except MemoryError:
            raise ValueError("its header claims more elements than memory can hold") from None
        except Exception as error:  # NumPy's readers raise many kinds
            if "allow_pickle" in str(error):
                raise ValueError("it holds pickled objects, which esque never loads") from None
            raise ValueError(f"the file is damaged or cut short: {error}") from None


def _nest(arrays: dict[str, Any]) -> Any:
    """The value whose parts have these dotted keys, as `_arrays` writes them."""
    if arrays.keys() <= {"", _RESULT, "arr_0"} and len(arrays) == 1:
        return next(iter(arrays.values()))
    groups: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = array
    if list(groups) == [_RESULT]:
        return _nest(groups[_RESULT])
    parts = {head: _nest(group) for head, group in groups.items()}
    positions = [str(k) for k in range(len(parts))]
    return tuple(parts[k] for k in positions) if parts.keys() == set(positions) else parts


def require_writable(path: str) -> None:
    if _suffix(path) not in (".npz", ".npy", ".json"):
        raise UsageError(f"-o writes a .npz, .npy or .json file, and {path} is none of them")


def write(path: str, value: Any) -> None:
    if _suffix(path) == ".json":
        return files.write_text(path, as_json(value) + "\n")
    buffer, arrays = io.BytesIO(), dict(_arrays(_RESULT, value))
    if _suffix(path) == ".npz":
        with zipfile.ZipFile(buffer, "w") as archive:
            for key, array in arrays.items():
                # A ZipInfo of our own has a fixed date, so equal results give equal files.
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    elif list(arrays) == [_RESULT]:
        np.save(buffer, arrays[_RESULT], allow_pickle=False)
    else:
        raise UsageError("a .npy file holds one array, and the result is not one: use .npz")
    files.replace({path: buffer.getvalue()})


def _arrays(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Variant):
        raise UsageError("the result holds an enum, which arrays cannot show: use -o with .json")
    if isinstance(value, Struct | tuple | list):
        names = value._fields if isinstance(value, Struct) else range(len(value))
        for name, part in zip(names, value):
            yield from _arrays(f"{key}.{name}", part)
    elif value is not None:
        array = np.asarray(value)
        yield key, array.astype(str) if array.dtype == object else array


def as_json(value: Any) -> str:
    pieces: list[str] = []
    with_big_stack(_write_json, value, pieces)
    return "".join(pieces)


def _write_json(value: Any, pieces: list[str]) -> None:
    if isinstance(value, Variant):
        name, fields = type(value).__name__, list(value)
        value = {name: fields[0] if len(fields) == 1 else fields} if fields else name
    elif isinstance(value, Struct):
        value = dict(zip(value._fields, value))
    if isinstance(value, dict | list | tuple):
        keys = [f"{json.dumps(key)}: " for key in value] if isinstance(value, dict) else None
        pieces.append("[" if keys is None else "{")
        for k, item in enumerate(value.values() if isinstance(value, dict) else value):
            pieces.append((", " if k else "") + (keys[k] if keys else ""))
            _write_json(item, pieces)
        pieces.append("]" if keys is None else "}")
        return
    if isinstance(value, np.ndarray | np.generic):
        # Through its shortest spelling, an f32 prints as 0.1 and not 0.10000000149011612.
        value = (value.astype(str).astype(float) if value.dtype == np.float32 else value).tolist()
    pieces.append(json.dumps(value))
