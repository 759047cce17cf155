"""One call of a model, over the Open Inference Protocol."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _dtypes, _schema, _wire
from ._error import Error, invalid


class Inference:
    """Makes the requests and reads the replies. The caller sends them."""

    def __init__(self, model: str, version: object) -> None:
        if isinstance(version, numbers.Integral) and not isinstance(version, bool):
            version = str(version)
        self._model = _arguments.text(model, "the model's name")
        self._version = "" if version is None else _arguments.text(version, "version")
        self._datatypes: dict[str, str] = {}

    def question(self, inputs: object, more: Mapping[str, object]) -> bytes | None:
        """A request for the model's metadata, if an input lacks a name or a dtype."""
        if inputs is None or isinstance(inputs, Mapping):
            given = (*(inputs or {}).values(), *more.values())
            if not any(map(_is_untyped, given)):
                return None
        request = _schema.inference("ModelMetadataRequest")(name=self._model, version=self._version)
        encoded: bytes = request.SerializeToString()
        return encoded

    def learn(self, reply: bytes) -> None:
        """Takes the answer to `question`."""
        metadata = _wire.parse(_schema.inference("ModelMetadataResponse"), reply)
        self._datatypes = {each.name: each.datatype for each in metadata.inputs}

    def name_inputs(self, inputs: object, more: Mapping[str, object]) -> dict[str, object]:
        """Joins the two ways to give inputs."""
        if inputs is None:
            inputs = {}
        elif not isinstance(inputs, Mapping):
            if len(wanted := self._datatypes) != 1:
                raise invalid(f"{self._model}: give the inputs by name: {', '.join(wanted)}")
            inputs = dict.fromkeys(wanted, inputs)
        for name in more:
            if name in inputs:
                raise invalid(f"{self._model}: input {name!r} is given twice")
        return {**inputs, **more}

    def encode(self, inputs: Mapping[str, object], outputs: object) -> bytes:
        """The ModelInferRequest."""
        kind = _schema.inference("ModelInferRequest")
        request = kind(model_name=self._model, model_version=self._version)
        if outputs is not None:
            for name in _arguments.names(outputs, "outputs"):
                request.outputs.add(name=name)
            if not request.outputs:
                raise invalid(f"{self._model}: outputs is empty; None asks for all")
        parts = []
        for name, value in inputs.items():
            _arguments.text(name, "an input's name")
            datatype = self._datatypes.get(name) if _is_untyped(value) else None
            try:
                array = _arguments.as_array(value)
                array = _convert(array, _dtypes.from_datatype(datatype)) if datatype else array
                datatype = _dtypes.datatype_of(array.dtype)
            except Error as error:
                raise invalid(f"{self._model}: input {name!r}: {error}") from error.__cause__
            request.inputs.add(name=name, datatype=datatype, shape=array.shape)
            elements = _wire.Encoded(b"", array if array.size else None)
            parts.append(elements.as_field(kind.RAW_INPUT_CONTENTS_FIELD_NUMBER))
        return _wire.join([_wire.Encoded(request.SerializeToString()), *parts])


def _is_untyped(value: object) -> bool:
    return _arguments.is_weak(value) or isinstance(value, (list, tuple, range))


def _convert(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A float dtype rounds, and the others refuse what they cannot hold."""
    _dtypes.name_of(array.dtype)
    name = _dtypes.name_of(dtype)
    if array.dtype.kind == "c":
        raise invalid(f"the model takes {name}, which cannot hold complex numbers")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if not _dtypes.is_float(dtype) and (changed := converted != array).any():
        raise invalid(f"the model takes {name}, which cannot hold {array[changed].flat[0]}")
    return converted


def decode(reply: bytes) -> dict[str, NDArray[Any]]:
    """The outputs of a ModelInferResponse."""
    kind = _schema.inference("ModelInferResponse")
    number = kind.RAW_OUTPUT_CONTENTS_FIELD_NUMBER
    response, raw = _wire.parse_without(kind, memoryview(reply), number)
    if raw and len(raw) != len(response.outputs):
        raise _wire.malformed(f"{len(response.outputs)} outputs, and the contents of {len(raw)}")
    arrays = {}
    for index, output in enumerate(response.outputs):
        dtype, shape = _dtypes.from_datatype(output.datatype), tuple(output.shape)
        if dtype.kind == "O":
            raise Error(
                f"output {output.name!r} has the datatype {output.datatype!r}, which this client"
                " cannot read; ask for the others with outputs=",
                "UNIMPLEMENTED",
            )
        arrays[output.name] = (
            _wire.array_from(dtype, shape, raw[index]) if raw else _unpack(output, dtype, shape)
        )
    return arrays


def _unpack(output: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Reads typed contents, which other servers may send."""
    items = next((values for _, values in output.contents.ListFields()), ())
    if min(shape, default=0) < 0 or len(items) != math.prod(shape):
        raise _wire.malformed(f"{len(items)} elements for shape {shape}")
    try:
        return np.fromiter(items, dtype, len(items)).reshape(shape)
    except (OverflowError, TypeError, ValueError) as error:
        raise _wire.malformed(f"the elements are not {dtype}: {error}") from None
