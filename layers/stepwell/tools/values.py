"""Turns what a tool returns into the text that the model reads, and the files that go with it.

A value becomes JSON that says the same thing, a file, or an error. It never becomes its `repr`.
Data libraries are recognised by their classes' names, so this module imports none of them.
"""

import dataclasses
import io
import json
import math
import os
import sys
from collections import UserString
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import count, islice
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

from pydantic import PlainSerializer, RootModel, WrapSerializer
from pydantic_core import PydanticSerializationError, to_jsonable_python

from stepwell.errors import ToolError
from stepwell.files import File, safe_name
from stepwell.text import clean
from stepwell.tools.context import ToolContext, _Secrets
from stepwell.tools.files import json_mention, tidied

MAX_ITEMS = 1_000_000  # An iterator may have no end.
_LONGEST_HEX = 64  # Bytes this short are a hash or a key, and not a file.
_LONGEST_INT_BITS = 14_000  # Python refuses to write an int of more than 4,300 digits.
_SIGNATURES = {
    b"\x89PNG": "png",
    b"\xff\xd8\xff": "jpg",
    b"GIF87a": "gif",
    b"GIF89a": "gif",
    b"%PDF-": "pdf",
    b"II*\x00": "tiff",
    b"MM\x00*": "tiff",
    b"PK\x03\x04": "zip",
    b"\x1f\x8b\x08": "gz",
}
_RIFF_FORMATS = {b"WEBP": "webp", b"WAVE": "wav"}
_OFFICE_PARTS = {
    b"xl/workbook.xml": "xlsx",
    b"word/document.xml": "docx",
    b"ppt/presentation.xml": "pptx",
}


class _Unconvertible:
    """Stands in for a part of a result that has no JSON form."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def to_result(value: Any) -> tuple[str, list[File]]:
    """Return a result's text and its files. A string is kept, and anything else becomes JSON.

    Each file gets a name of its own and a media type, and is mentioned where it was found.

    Raises:
        ToolError: Part of the value has no JSON form. The message says that the tool did run, and
            holds the rest of the value.
    """
    converted = convert(value)
    if isinstance(value, str | bytes) and isinstance(converted, str):
        return converted, []
    files: dict[str, File] = {}
    reasons: list[str] = []

    def mention(part: File | _Unconvertible) -> dict[str, Any]:
        if isinstance(part, _Unconvertible):
            reasons.append(part.reason)
            return {"not_shown": part.reason}
        return json_mention(_add_file(files, part))

    text = json.dumps(converted, ensure_ascii=False, default=mention)
    if reasons:
        rest = "" if isinstance(converted, _Unconvertible) else f" The rest of the result: {text}"
        lost = " Its files were not kept." if files else ""
        raise ToolError(
            "The tool ran, and whatever it did is done, so do not repeat the call. "
            f"Its result cannot be shown in full: {reasons[0]}.{lost}{rest}"
        )
    return text, list(files.values())


def as_text(value: Any) -> str:
    """Return the text of a result that holds no files."""
    return to_result(value)[0]


def convert(value: Any) -> Any:
    """Copy a value as JSON data, with its files left in place for `to_result` to collect."""
    try:
        return _convert(value, parents=set())
    except RecursionError:
        return _Unconvertible("it is nested too deeply")


def _add_file(files: dict[str, File], file: File) -> File:
    """Add a file, numbering its name if a different file has that name already."""
    extension = PurePath(safe_name(file.name)).suffix
    stem = safe_name(file.name).removesuffix(extension)
    media_type = tidied(file).media_type
    names = (f"{stem}-{n}{extension}" if n > 1 else stem + extension for n in count(1))
    name = next(it for it in names if it not in files or files[it].data == file.data)
    return files.setdefault(name, File(name, file.data, media_type))


def _convert(value: Any, parents: set[int]) -> Any:
    if value is None or isinstance(value, bool | _Unconvertible):
        return value
    if type(value) in (str, int, float):
        return _scalar(value)
    if id(value) in parents:
        return _Unconvertible(f"a value of type {type(value).__name__} contains itself")
    parents.add(id(value))
    try:
        return _convert_object(value, lambda part: _convert(part, parents))
    except RecursionError:
        raise
    except Exception as error:  # The error's message is left out, since it may quote a secret.
        kind = type(value).__name__
        return _Unconvertible(f"reading a value of type {kind} raised {type(error).__name__}")
    finally:
        parents.remove(id(value))


def _scalar(value: str | int | float) -> Any:
    if isinstance(value, str):
        return clean(str.__str__(value))
    if isinstance(value, int):
        return int(value) if value.bit_length() <= _LONGEST_INT_BITS else f"{Decimal(value):f}"
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return None if math.isnan(value) else float(value)  # Data libraries use NaN for "missing".


def _convert_object(value: Any, inner: Callable[[Any], Any]) -> Any:
    """Convert one object, calling `inner` to convert its parts."""
    simplify = _library_rule(value)
    if simplify:
        return inner(simplify(value))
    match value:
        case File():
            return _checked(value)
        case _Pairs():
            return _object(value.pairs, inner)
        case ToolContext():
            return inner(value.payload())
        case _Secrets():
            return _Unconvertible("secrets are never shown")
        case Enum():
            return inner(value.value)
        case str() | int() | float():
            return _scalar(value)
        case UserString():
            return inner(value.data)
        case bytes() | bytearray() | memoryview():
            return _from_bytes(bytes(value))
        case io.IOBase():
            return _from_stream(value)
        case os.PathLike():
            return inner(os.fsdecode(value))
        case Decimal() | date() | time() | timedelta():
            return to_jsonable_python(value)
        case BaseException():
            return inner(f"{type(value).__name__}: {value}")
        case type():
            return _Unconvertible(f"the class {value.__name__} has no JSON form")
        case RootModel() if _has_data_objects(value.root):
            return inner(value.root)
    if hasattr(type(value), "__pydantic_fields__"):
        return _from_pydantic(value, inner)
    pairs = _named_parts(value)
    if pairs is not None:
        return _object(pairs, inner)
    if isinstance(value, Set):
        return _sorted([inner(item) for item in value])
    if hasattr(value, "tolist"):  # Tensors and other arrays.
        return inner(value.tolist())
    if hasattr(value, "to_dict"):  # The objects of many API clients.
        return inner(value.to_dict())
    if isinstance(value, Collection | Iterator):
        items = [inner(item) for item in islice(value, MAX_ITEMS + 1)]
        too_many = len(items) > MAX_ITEMS
        return _Unconvertible(f"it has over {MAX_ITEMS:,} items") if too_many else items
    return inner(_as_string(value))


def _as_string(value: Any) -> Any:
    """Return the text of a value that is written as text, such as a UUID, a URL or an ObjectId."""
    if not isinstance(value, Iterable):
        try:
            return to_jsonable_python(value)
        except PydanticSerializationError:
            pass
    has_text = str(value) != repr(value)
    if has_text and not hasattr(value, "shape"):  # An array's text leaves out most of its items.
        return str(value)
    if isinstance(value, Iterable):
        return iter(value)
    return _Unconvertible(f"a value of type {type(value).__name__} has no JSON form")


class _Pairs:
    """Keys with their values. Unlike a dict's, the keys may repeat, as a table's columns can."""

    def __init__(self, keys: Iterable[Any], values: Iterable[Any]) -> None:
        self.pairs = list(zip(keys, values, strict=True))


def _named_parts(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """Return the keys and values of anything that JSON would write as an object."""
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if dataclasses.is_dataclass(value):
        return [(it.name, getattr(value, it.name)) for it in dataclasses.fields(value)]
    if hasattr(type(value), "__attrs_attrs__"):
        return [(it.name, getattr(value, it.name)) for it in value.__attrs_attrs__]
    if isinstance(value, Collection) and hasattr(value, "_fields"):  # Named tuples, SQLAlchemy.
        return zip(value._fields, value, strict=True)
    if hasattr(type(value), "keys") and hasattr(type(value), "__getitem__"):
        keys = list(value.keys())
        if type(value).__name__ in ("Row", "Record"):  # Two columns may have the same name.
            return zip(keys, value, strict=True)
        if not hasattr(value, "to_dict"):
            return [(key, value[key]) for key in keys]
    return None


def _object(pairs: Iterable[tuple[Any, Any]], inner: Callable[[Any], Any]) -> Any:
    """Return a JSON object, or a list of `[key, value]` if an object would lose an entry."""
    entries = [[inner(key), inner(item)] for key, item in pairs]
    try:
        merged = {key if isinstance(key, str) else _dump(key): item for key, item in entries}
    except TypeError:  # A key is a file, or has no JSON form.
        return entries
    return merged if len(merged) == len(entries) else entries


def _dump(key: Any) -> str:
    return json.dumps(key, ensure_ascii=False)


def _sorted(items: list[Any]) -> list[Any]:
    """Order a set's items, so that the same set gives the same text in every process."""
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=lambda item: json.dumps(item, default=lambda part: None))


def _from_pydantic(model: Any, inner: Callable[[Any], Any]) -> Any:
    """Let pydantic write a model, except for the fields that hold files or a library's data."""
    decorators = model.__pydantic_decorators__
    custom = {name for it in decorators.field_serializers.values() for name in it.info.fields}
    ours = {
        name: field.serialization_alias or name
        for name, field in model.__pydantic_fields__.items()
        if not (field.exclude or decorators.model_serializers or custom & {name, "*"})
        and not any(map(_is_serializer, field.metadata))
        and _has_data_objects(getattr(model, name, None))
    }
    written = model.__pydantic_serializer__.to_python(
        model, mode="json", by_alias=True, exclude=set(ours) or None, fallback=inner, warnings=False
    )
    if ours:
        written |= {key: getattr(model, name) for name, key in ours.items()}
    return inner(written)


def _is_serializer(annotation: Any) -> bool:
    is_encoding = hasattr(annotation, "encoder")  # Such as Base64Bytes.
    return is_encoding or isinstance(annotation, PlainSerializer | WrapSerializer)


def _has_data_objects(value: Any) -> bool:
    """Return whether a value holds something that pydantic would refuse, or write wrongly."""
    if isinstance(value, File | bytes | bytearray | io.IOBase) or _library_rule(value):
        return True
    if isinstance(value, float):
        return math.isinf(value)
    if isinstance(value, dict):
        keys_clash = len(set(map(str, value))) < len(value)
        return keys_clash or any(map(_has_data_objects, value.values()))
    if isinstance(value, list | tuple | Set):
        return any(map(_has_data_objects, value))
    if hasattr(type(value), "__pydantic_fields__") or dataclasses.is_dataclass(value):
        return _has_data_objects(getattr(value, "__dict__", None))
    return False


def _checked(file: File) -> Any:
    data: object = file.data
    if isinstance(data, io.BytesIO | io.StringIO):
        data = data.getvalue()
    if isinstance(data, str):
        data = data.encode()
    if not isinstance(data, bytes | bytearray | memoryview):
        return _Unconvertible(f"a File's data should be bytes, not {type(data).__name__}")
    return File(os.fspath(file.name), bytes(data), file.media_type)


def _from_bytes(data: bytes) -> Any:
    """Return bytes as text if that is what they are, as a command's output usually is."""
    extension = _extension(data)
    if extension is None and b"\x00" not in data:
        try:
            return data.decode()
        except UnicodeDecodeError:
            pass
    if extension is None and len(data) <= _LONGEST_HEX:
        return {"hex": data.hex()}
    return File(f"file.{extension or 'bin'}", data)


def _from_stream(stream: Any) -> Any:
    # A buffer is read whole, because a tool that has just written one leaves it at its end.
    data = stream.getvalue() if hasattr(stream, "getvalue") else stream.read()
    if isinstance(data, str):
        return clean(data)
    path = getattr(stream, "name", None)
    name = PurePath(path).name if isinstance(path, str) else ""
    return File(name or f"file.{_extension(data) or 'bin'}", data)


def _extension(data: bytes) -> str | None:
    if data.startswith(b"RIFF"):
        return _RIFF_FORMATS.get(data[8:12])
    found = next((name for start, name in _SIGNATURES.items() if data.startswith(start)), None)
    if found == "zip":
        return next((name for part, name in _OFFICE_PARTS.items() if part in data), found)
    return found


def _records(names: list[Any], columns: list[Any]) -> list[_Pairs]:
    return [_Pairs(names, row) for row in zip(*columns, strict=True)]


def _only_counts_rows(index: Any) -> bool:
    is_unnamed_numbers = list(index.names) == [None] and index.dtype.kind == "i"
    return is_unnamed_numbers and list(index) == list(range(len(index)))


def _pandas_frame(frame: Any) -> Any:
    names = list(frame.columns)
    columns = [column.array for _, column in frame.items()]
    index = frame.index
    if not _only_counts_rows(index):
        for level, name in reversed(list(enumerate(index.names))):
            unnamed = "index" if index.nlevels == 1 else f"level_{level}"
            names.insert(0, unnamed if name is None else name)
            columns.insert(0, index.get_level_values(level).array)
    return _records(names, columns)


def _pandas_series(series: Any) -> Any:
    # Even an index of 0, 1, 2 is data if it has a name, as the result of `value_counts` does.
    if _only_counts_rows(series.index):
        return list(series.array)
    return _Pairs(series.index, series.array)


def _numpy_array(array: Any) -> Any:
    if array.ndim == 0:
        return array[()]
    if array.dtype.kind in "biuUO" or array.dtype == "float64" or type(array).__name__ == "matrix":
        return array.tolist()
    return list(array)  # `tolist` would turn times into ints, and add digits to a float32.


def _numpy_scalar(scalar: Any) -> Any:
    kind = scalar.dtype.kind
    if scalar.dtype.names:
        return _Pairs(scalar.dtype.names, scalar)
    if kind == "f":
        return float(str(scalar))
    if kind in "mM" and str(scalar) == "NaT":
        return None
    if kind == "M" or (kind == "m" and isinstance(scalar.item(), int)):
        return str(scalar)
    return scalar.item()


def _arrow_table(table: Any) -> Any:
    return _records(table.schema.names, [column.to_pylist() for column in table.columns])


def _image(image: Any) -> File:
    buffer = io.BytesIO()
    if getattr(image, "n_frames", 1) > 1 and image.format in ("GIF", "PNG", "TIFF", "WEBP"):
        image.save(buffer, format=image.format, save_all=True)
    elif image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16"):
        image.save(buffer, format="PNG")
    elif image.mode in ("I", "F"):  # PNG cannot hold 32-bit pixels.
        image.save(buffer, format="TIFF")
    else:
        image.convert("RGBA").save(buffer, format="PNG")
    data = buffer.getvalue()
    return File(f"image.{_extension(data)}", data)


def _figure(figure: Any) -> File:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    # pyplot keeps a figure until it is closed, and would draw the next caller's chart on top of it.
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)
    return File("figure.png", buffer.getvalue())


def _response(response: Any) -> dict[str, Any]:
    return {"status": response.status_code, "body": response.content}


def _xml(element: Any) -> str:
    from xml.etree.ElementTree import tostring

    return tostring(element, encoding="unicode")


# Each rule takes an instance of a class, named by its package, and returns a simpler value.
_LIBRARY_RULES: dict[str, Callable[[Any], Any]] = {
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": _pandas_series,
    "pandas.Index": list,
    "pandas.ExtensionArray": list,
    "pandas.NAType": lambda missing: None,
    "pandas.NaTType": lambda missing: None,
    "pandas.Timestamp": lambda moment: moment.isoformat(),
    "pandas.Timedelta": lambda span: (
        span.isoformat() if span.nanoseconds else span.to_pytimedelta()
    ),
    "pandas.ExtensionDtype": str,
    "numpy.dtype": str,
    "numpy.MaskedConstant": lambda missing: None,
    "numpy.ndarray": _numpy_array,
    "numpy.generic": _numpy_scalar,
    "polars.DataFrame": lambda frame: frame.to_dicts(),
    "polars.LazyFrame": lambda frame: frame.collect(),
    "polars.Series": lambda series: series.to_list(),
    "polars.DataType": str,
    "polars.DataTypeClass": str,
    "pyarrow.Table": _arrow_table,
    "pyarrow.RecordBatch": _arrow_table,
    "pyarrow.Array": lambda array: array.to_pylist(),
    "pyarrow.ChunkedArray": lambda array: array.to_pylist(),
    "pyarrow.Scalar": lambda scalar: scalar.as_py(),
    "PIL.Image": _image,
    "matplotlib.Figure": _figure,
    "matplotlib.Artist": lambda artist: artist.figure,  # Such as the Axes that `plot` returns.
    "seaborn.Grid": lambda grid: grid.figure,
    "httpx.Response": _response,
    "requests.Response": _response,
    "subprocess.CompletedProcess": lambda process: {
        name: getattr(process, name) for name in ("returncode", "stdout", "stderr")
    },
    "xml.Element": _xml,
    "lxml._Element": lambda element: sys.modules["lxml.etree"].tostring(element, encoding=str),
}


def _library_rule(value: Any) -> Callable[[Any], Any] | None:
    kind: Any = type(value)
    return _rule_for_class(kind)


@lru_cache(maxsize=1024)
def _rule_for_class(kind: type) -> Callable[[Any], Any] | None:
    names = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_LIBRARY_RULES[name] for name in names if name in _LIBRARY_RULES), None)
