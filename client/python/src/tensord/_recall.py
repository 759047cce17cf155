"""Keys and bounded tables, by which an op that has been built once is built again unchecked.

Python takes 1, 1.0 and True for one key, so each key here goes by exact types.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ._graph import Node, Recipe, Value

_MOST_REMEMBERED = 8192
_LONGEST_INDEX = 32

# Values of these types are their own keys.
PLAIN_ATTRIBUTES = frozenset((int, str, type, type(None)))
_BOUNDS = frozenset((int, type(None)))


def store(table: dict[Hashable, Any], key: Hashable, item: object) -> None:
    """A full table starts again, which needs no lock and costs a look-up nothing."""
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[key] = item


def attribute_key(value: Any) -> object:
    """Equal only to that of a value which means the same. One that is not plain has no hash."""
    kind = type(value)
    if kind is tuple or kind is list:
        for item in value:
            if type(item) is not int:
                return []
        return tuple(value)
    if kind is bool or kind is float:
        return kind, repr(value)  # 0.0 equals -0.0, and NaN equals nothing.
    return (np.dtype, kind) if isinstance(value, np.dtype) and value.isnative else []


def integers_key(name: str, given: tuple[Any, ...]) -> Hashable | None:
    """That of a method which takes integers, or one sequence of them. None for anything else."""
    if len(given) == 1 and type(given[0]) in (tuple, list):
        name, given = name + "()", tuple(given[0])
    for item in given:
        if type(item) is not int:
            return None
    return name, given


def index_key(index: Any) -> Hashable | None:
    """That of a basic index, or None."""
    if type(index) is int:
        return index
    parts = []
    for item in index if type(index) is tuple and len(index) <= _LONGEST_INDEX else (index,):
        if type(item) is slice:
            start, stop, step = item = item.start, item.stop, item.step
            if type(start) not in _BOUNDS or type(stop) not in _BOUNDS or type(step) not in _BOUNDS:
                return None
        elif type(item) is not int and item is not None and item is not Ellipsis:
            return None
        parts.append(item)
    return tuple(parts)


def recipes_between(source: Value, value: Value) -> tuple[Recipe, ...] | None:
    """The ops that lead from one to the other, if each is still lazy and has no other input."""
    recipes: list[Recipe] = []
    while value is not source:
        node = value.state
        if not isinstance(node, Node) or len(node.inputs) != 1:
            return None
        if not isinstance(behind := node.inputs[0], Value):
            return None
        recipes.append(node.recipe)
        value = behind
    return tuple(reversed(recipes))
