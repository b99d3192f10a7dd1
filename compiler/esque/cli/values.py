"""The values of `esque run --entry`: read from JSON and data files, and written to them."""

from __future__ import annotations

import io
import json
import math
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from esque.api.records import Struct, Variant
from esque.base.scalars import STRING, Scalar
from esque.base.stack import with_big_stack
from esque.cli import files, table, terminal
from esque.cli.terminal import Failure, UsageError
from esque.frontend.types import Type, TypeParam, dims_of, element_of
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
            return _read_word(name, text, type)
        except ValueError as error:
            raise UsageError(f"`{name}={text[:60]}`: {error}") from None
    path = os.path.expanduser(text)
    files.require_file(path)
    source = f"{path} (for `{name}`)"
    try:
        return _read_file(path, name, type, lambda note: terminal.say(f"note: {source}: {note}"))
    except ValueError as error:
        raise Failure(f"{source}: {error}") from None


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _read_word(name: str, text: str, type: Type) -> Any:
    try:
        return _read_json(text)
    except json.JSONDecodeError as error:
        if text.isidentifier() and not _is_number(type):
            return text  # a variant without fields
        try:
            float(text)  # JSON has no `.5`, `1.` or `nan`
        except ValueError:
            kinds = "nor a .npy, .csv, .json or .npz file"
            if dims_of(type) and re.fullmatch(r"[-+0-9.eE, ]+", text):
                kinds += f": write {name}=[{text[:60]}]"
            raise UsageError(f"`{name}={text[:60]}` is neither JSON ({error}) {kinds}") from None
        return _float(text)


def _is_number(type: Type) -> bool:
    is_bounded = isinstance(type, TypeParam) and type.bound in ("Numeric", "Integer", "Float")
    return is_bounded or isinstance(type, Scalar)


def _read_json(text: str) -> Any:
    try:
        return with_big_stack(json.loads, text, parse_float=_float, object_pairs_hook=_object)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _float(text: str) -> float:
    if math.isinf(value := float(text)) and "inf" not in text.lower():
        raise ValueError(f"{text[:40]} is too large for f64")
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {json.dumps(key)} is given twice: keep one")
        found[key] = value
    return found


def _read_file(path: str, name: str, type: Type, note: Callable[[str], None]) -> Any:
    suffix, element = _suffix(path), element_of(type)
    if suffix in (".npy", ".npz"):
        loaded = _read_numpy(path, note)
        return _from_archive(loaded, name, type, note) if isinstance(loaded, dict) else loaded
    with open(path, "rb") as file:
        data = file.read()
    if suffix == ".json":
        return _read_json(decode(data).text)
    if element == STRING:
        raise ValueError("a table holds numbers: give strings as JSON")
    scalar = element if isinstance(element, Scalar) else None
    return table.read(data, len(dims_of(type)), scalar, note)


def _read_numpy(path: str, note: Callable[[str], None]) -> Any:
    with open(path, "rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("this is not a NumPy file: save it with numpy.save")
        file.seek(0)
        try:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                return dict(loaded)
        except MemoryError:
            raise ValueError("its header claims more elements than memory can hold") from None
        except Exception as error:  # NumPy's readers raise many kinds
            if "allow_pickle" in str(error):
                raise ValueError("it holds pickled objects, which esque never loads") from None
            raise ValueError(f"the file is damaged or cut short: {error}") from None
        if file.read(1):
            note("skipped what follows its first array")
        return loaded


def _from_archive(
    arrays: dict[str, Any], name: str, type: Type, note: Callable[[str], None]
) -> Any:
    """For a tensor, the only array or the one named after it. Other values take them all."""
    if odd := [key for key, array in arrays.items() if not isinstance(array, np.ndarray)]:
        raise ValueError(f"`{odd[0]}` in it is not an array: save it with numpy.savez")
    if not _is_number(element_of(type)):
        value = _nest(arrays)
        wholes = ([_RESULT], [name]) if isinstance(element_of(type), TypeParam) else ([_RESULT],)
        return value.popitem()[1] if isinstance(value, dict) and list(value) in wholes else value
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    if name not in arrays:
        held = ", ".join(f"`{key}`" for key in arrays) or "no arrays"
        raise ValueError(f"it holds {held}: save one array, or name one `{name}`")
    note(f"skipped {', '.join(f'`{key}`' for key in arrays if key != name)}")
    return arrays[name]


def _nest(arrays: dict[str, Any]) -> Any:
    """The value whose parts have these dotted keys, as `_arrays` writes them."""
    if list(arrays) in ([""], ["arr_0"]):
        return next(iter(arrays.values()))
    groups: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = array
    parts = {head: _nest(group) for head, group in groups.items()}
    for prefix in ("", "arr_"):  # `numpy.savez` numbers the arrays that have no name
        positions = [f"{prefix}{k}" for k in range(len(parts))]
        if parts.keys() == set(positions):
            return tuple(parts[k] for k in positions)
    return parts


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
