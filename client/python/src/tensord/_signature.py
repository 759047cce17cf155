"""Checks one use of an op as the daemon would, and gives its result's dtype and shape."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import (
    _arguments,
    _creation_rules,
    _dtypes,
    _routine_rules,
    _schema,
    _shape_rules,
    _type_rules,
)
from ._error import Error, invalid
from ._graph import Absent, Making, Operand, Value
from ._replies import Op, OpInput

_MAX_RANK = 16
_MOST_HEADS = 256
_ATTRIBUTE_TYPES = {"number", "bool", "dtype", "axes", "integer", "integers", "choice"}
_MOST_VARIADIC = 65536
_FUSED = ("broadcast", "tensor_scalar", "scalars", "reduce", "reduce_one", "count", "shape")
_VIEWS = ("reshape", "permute_dims", "broadcast_to", "slice")
_INDEX_BOUNDS = (-(2**63), 2**63 - 1, "i64")


class Signature:
    """An op as ListOps describes it. ``is_local`` is false if it has a rule that is new to us."""

    def __init__(self, op: Op) -> None:
        self.name = op.name
        self._op = op
        self._attrs = {attr.name: attr for attr in op.attrs}
        self._takes_complex = any(each.dtype == "c64" for each in op.dtypes)
        # A plugin's op may compute in fewer dtypes than its rule gives.
        self._only = [each.result_dtype for each in op.dtypes] if op.category == "plugin" else None
        self._least_inputs = sum(not each.optional for each in op.inputs)
        self._variadic = any(each.variadic for each in op.inputs)
        self._routine = _routine_rules.RULES.get(op.shape_rule)
        self._required = [attr.name for attr in op.attrs if attr.required]
        self._numbers = [attr.name for attr in op.attrs if attr.type == "number"]
        self._head: bytes = _schema.Node(op=op.name).SerializeToString()
        self._heads: dict[str, bytes] = {}
        self.making = Making.VIEW if op.shape_rule in _VIEWS else Making.WHOLE
        if op.shape_rule in _FUSED:
            self.making = Making.FUSED
        if op.unknown_axes:
            self.making = Making.FOUND
        self._creates = (
            op.type_rule in _creation_rules.TYPE_RULES
            and op.shape_rule in _creation_rules.SHAPE_RULES
        )
        self.compares_numbers = op.type_rule == "random_integer"
        self.is_local = self._creates or (
            op.type_rule in _type_rules.RULES
            and (op.shape_rule in _shape_rules.RULES or self._routine is not None)
            and all(attr.type in _ATTRIBUTE_TYPES for attr in op.attrs)
        )

    def bind(
        self, inputs: Sequence[object], attrs: Mapping[str, object]
    ) -> tuple[Sequence[object], dict[str, Any]]:
        """The operands, and the attributes in plain form. An input may stand for an attribute."""
        least = self._least_inputs
        most = _MOST_VARIADIC if self._variadic else len(self._op.inputs)
        if not least <= len(inputs) <= most:
            wanted = f"{least} to {most}" if least < most else str(most)
            raise invalid(f"takes {wanted} input{'s' * (most != 1)}, got {len(inputs)}")
        while len(inputs) > least and inputs[-1] is None and not self._variadic:
            inputs = inputs[:-1]
        if not attrs and not self._required and len(inputs) == least:
            return inputs, {}
        given = {name: value for name, value in attrs.items() if value is not None}
        operands = []
        for index, value in enumerate(inputs):
            spec = self._input(index)
            if spec.name not in self._attrs:
                operands.append(Absent.INPUT if value is None and spec.optional else value)
            elif spec.name in given:
                raise invalid(f"{spec.name} is given both as an input and as an attribute")
            else:
                given[spec.name] = value
        for name in self._required:
            if name not in given:
                raise invalid(f"attribute {name} is required")
        return operands, {name: self._read(name, value) for name, value in given.items()}

    def _input(self, index: int) -> OpInput:
        return self._op.inputs[min(index, len(self._op.inputs) - 1)]

    def _read(self, name: str, value: object) -> object:
        if name not in self._attrs:
            known = ", ".join(self._attrs) or "none"
            raise invalid(f"unknown attribute {name!r}; it takes {known}")
        kind = self._attrs[name].type
        if kind == "dtype":
            return _dtypes.name_of(_dtypes.parse(value))
        if kind == "choice":
            choices = self._attrs[name].choices
            if not isinstance(value, str) or value not in choices:
                raise invalid(
                    f"attribute {name} must be one of {', '.join(choices)}, got {value!r}"
                )
            return value
        value = _arguments.as_python(value)
        if kind == "integer" and (type(value) is bool or not _is_int64(value)):
            raise invalid(f"attribute {name} must be one integer that fits i64")
        if kind in ("axes", "integers"):
            several = value if isinstance(value, (list, tuple, range)) else [value]
            items = [_arguments.as_python(item) for item in several]
            if all(type(item) is not bool and _is_int64(item) for item in items):
                return items
            raise invalid(f"attribute {name} must be one or more integers that fit i64")
        if kind == "bool" and not (isinstance(value, int) and value in (0, 1)):
            raise invalid(f"attribute {name} must be true or false")
        if kind == "number":
            try:
                _arguments.check_number(value)
            except Error as error:
                raise invalid(f"attribute {name}: {error}") from None
        return value

    def head(self, attrs: Mapping[str, object]) -> bytes:
        """A Node message without its inputs."""
        if not attrs:
            return self._head
        key = repr(attrs)
        if head := self._heads.get(key):
            return head
        node = _schema.Node(op=self.name)
        for name, value in attrs.items():
            try:
                _arguments.set_attribute(node.attrs[name], value)
            except (Error, UnicodeError) as error:
                raise invalid(f"attribute {name}: {error}") from None
        if len(self._heads) >= _MOST_HEADS:
            self._heads.clear()
        encoded: bytes = node.SerializeToString(deterministic=True)
        self._heads[key] = encoded
        return encoded

    def infer(
        self, operands: Sequence[Operand], attrs: Mapping[str, Any]
    ) -> tuple[np.dtype[Any], tuple[int, ...]]:
        """The result's dtype and shape."""
        if not self._takes_complex:
            self._refuse_complex(operands, attrs)
        if self._routine:
            return self._infer_routine(self._routine, operands, attrs)
        if self._creates:
            dtype, shape = _creation_rules.infer(self._op, operands, attrs)
            _check_size(dtype, shape)
            return dtype, shape
        names, shapes, integers = [], [], []
        for each in (*operands, *(attrs.get(name, 0) for name in self._numbers)):
            names.append(_kind_of(each))
            if isinstance(each, Value):
                shapes.append(each.shape)
                continue
            shapes.append(())
            if isinstance(each, int):
                integers.append(each)

        dtype, bounds = _type_rules.apply(self._op.type_rule, tuple(names), attrs.get("dtype"))
        if self._only is not None and (name := _dtypes.name_of(dtype)) not in self._only:
            only = ", ".join(dict.fromkeys(self._only))
            raise invalid(f"the result would be {name}, and it computes only in {only}", TypeError)
        shape = _shape_rules.RULES[self._op.shape_rule](shapes, attrs)
        if 0 in shapes[0]:
            self._check_not_empty(shapes[0], attrs, dtype)
        _check_size(dtype, shape)
        for number in integers:
            _check_bounds(number, bounds)
        return dtype, shape

    def _refuse_complex(self, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> None:
        for index, each in enumerate(operands):
            if isinstance(each, complex) or (isinstance(each, Value) and each.dtype.kind == "c"):
                raise invalid(
                    f"takes no complex numbers, and input {self._input(index).name} is"
                    f" {each if isinstance(each, complex) else each.dtype_name}; take real, imag"
                    " or abs first"
                )
        if "dtype" in attrs and _dtypes.from_name(attrs["dtype"]).kind == "c":
            raise invalid(f"gives no complex numbers, and the dtype is {attrs['dtype']}")

    def _infer_routine(
        self, rule: _routine_rules.Rule, operands: Sequence[Operand], attrs: Mapping[str, Any]
    ) -> tuple[np.dtype[Any], tuple[int, ...]]:
        given = [(self._input(i).name, x) for i, x in enumerate(operands) if x is not Absent.INPUT]
        for name, each in given:
            if isinstance(each, Value):
                _check_size(each.dtype, each.shape)
            elif name not in _routine_rules.MAY_BE_WEAK:
                raise invalid(f"input {name} must be a tensor, got the number {each}")
        kinds = tuple(_kind_of(each) for _, each in given)
        dtype, bounds = _type_rules.apply(self._op.type_rule, kinds, attrs.get("dtype"))
        shapes = [(name, each.shape if isinstance(each, Value) else ()) for name, each in given]
        shape = rule(_routine_rules.Use(dict(shapes), [s for _, s in shapes], attrs, dtype))
        _check_size(dtype, shape)
        for name, each in given:
            if isinstance(each, int):
                _check_bounds(each, _INDEX_BOUNDS if name == "indices" else bounds)
        return dtype, shape

    def _check_not_empty(
        self, shape: tuple[int, ...], attrs: Mapping[str, Any], dtype: np.dtype[Any]
    ) -> None:
        """A reduction that picks an element needs one, and so does a mean that cannot be NaN."""
        rule = self._op.type_rule
        picks = rule in ("promote", "index") or (rule == "average" and not _dtypes.is_float(dtype))
        if not picks or self._op.shape_rule not in ("reduce", "reduce_one"):
            return
        for axis in sorted(_shape_rules.reduced_axes(shape, attrs)):
            if not shape[axis]:
                raise invalid(
                    f"axis {axis} of shape {_shape_rules.show(shape)} is empty, and there is no"
                    f" {_dtypes.name_of(dtype)} result over nothing"
                )


def _kind_of(operand: object) -> str:
    if isinstance(operand, Value):
        return operand.dtype_name
    if isinstance(operand, float):
        return "weak float"
    if isinstance(operand, complex):
        return "weak complex"
    return "weak bool" if isinstance(operand, bool) else "weak int"


def _check_bounds(number: int, bounds: tuple[int, int, str] | None) -> None:
    if bounds and not bounds[0] <= number <= bounds[1]:
        raise invalid(f"{number} is out of range for {bounds[2]}", OverflowError)


def _is_int64(value: object) -> bool:
    return isinstance(value, int) and -(2**63) <= value < 2**63


def _check_size(dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    if len(shape) > _MAX_RANK:
        raise invalid(f"rank {len(shape)} is over the limit of {_MAX_RANK}")
    if dtype.itemsize * math.prod(filter(None, shape)) >= 2**63:
        raise invalid(
            f"the size of shape {_shape_rules.show(shape)} in {_dtypes.name_of(dtype)}"
            " overflows 64 bits"
        )
