"""The facts of a Python package: each name with no underscore in front, and each operator."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from compat.facts import Facts, includes

# Only the library makes these.
PRIVATE_CONSTRUCTORS = {"tensord.Array", "tensord.Client"}
MODULE_DUNDERS = {"__version__", "__array_api_version__", "__array_namespace_info__"}
# They serve Python's own machinery, and may come and go with it.
MACHINERY = {"__del__", "__getnewargs__", "__init__", "__new__", "__reduce__", "__replace__"}


class Spelled(str):
    def __repr__(self) -> str:
        return str(self)


def spell(default: Any) -> Any:
    """The same text in every version of Python and NumPy."""
    if default is inspect.Parameter.empty:
        return default
    plain = isinstance(default, (type(None), bool, int, float, str, tuple))
    return Spelled(repr(default).replace(" ", "") if plain else getattr(default, "__name__", "..."))


def signature(function: Any, skip: int = 0) -> str:
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    bare = [each.replace(annotation=each.empty, default=spell(each.default)) for each in parameters]
    return str(inspect.Signature(bare))


def public_modules(package: ModuleType) -> Iterator[ModuleType]:
    yield package
    for each in pkgutil.iter_modules(getattr(package, "__path__", ())):
        if not each.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{each.name}"))


def public_names(module: ModuleType) -> list[str]:
    return [name for name in dir(module) if not name.startswith("_") or name in MODULE_DUNDERS]


class Lister:
    def __init__(self, package: ModuleType) -> None:
        self.package = package.__name__
        self.facts: Facts = {}
        self.classes: dict[type, str] = {}
        self.returned: dict[type, str] = {}

    def is_own_class(self, value: Any) -> bool:
        return inspect.isclass(value) and value.__module__.split(".")[0] == self.package

    def add_function(self, name: str, function: Any, skip: int = 0) -> None:
        prefix = "async " if inspect.iscoroutinefunction(function) else ""
        self.facts[prefix + name] = signature(function, skip)
        if self.is_own_class(result := inspect.signature(function).return_annotation):
            self.returned.setdefault(result, f"{name}()")

    def add_members(self, name: str, kind: type) -> None:
        self.classes[kind] = name
        own = [base for base in kind.__mro__ if self.is_own_class(base)]
        members = {key: value for base in reversed(own) for key, value in vars(base).items()}
        is_data = dataclasses.is_dataclass(kind)
        attributes = [field.name for field in dataclasses.fields(kind)] if is_data else []
        operators = []
        for key, value in sorted(members.items()):
            if key.startswith("__"):
                generated = is_data or issubclass(kind, tuple)
                if callable(value) and key not in MACHINERY and not generated:
                    operators.append(key)
            elif key.startswith("_") or key in attributes:
                continue
            elif inspect.isfunction(value):
                self.add_function(f"{name}.{key}", value, skip=1)
            else:
                attributes.append(key)
        for label, words in (("attributes", attributes), ("operators", operators)):
            if words:
                self.facts[f"{name} {label}"] = includes(words)
        if issubclass(kind, tuple):
            self.facts[f"{name} unpacks to"] = " ".join(kind._fields)

    def add(self, name: str, value: Any) -> None:
        if inspect.isfunction(value):
            self.add_function(name, value)
        elif not self.is_own_class(value):
            self.facts[name] = ""
        elif value in self.classes:
            self.facts[name] = f"is {self.classes[value]}"
        else:
            self.facts[name] = "" if name in PRIVATE_CONSTRUCTORS else signature(value)
            self.add_members(name, value)


def package_facts(package: ModuleType) -> Facts:
    lister = Lister(package)
    for module in list(public_modules(package)):
        for name in public_names(module):
            lister.add(f"{module.__name__}.{name}", getattr(module, name))
    for kind, name in list(lister.returned.items()):
        if kind not in lister.classes:
            lister.add_members(name, kind)
    return lister.facts
