"""The record of public names, and the rules by which today's build keeps one.

A fact is a line `NAME: VALUE`, or a bare name. How a value begins says what may become of it:

    includes a b c      More words may be added, and `a` may become `a:TYPE`.
    at least 48         The number may grow.
    at most f32=1 ...   Each bound may get tighter, and more may be added.
    (a, /, b=0, *, c)   A signature may gain what leaves every old call as it was.

Any other value must stay as it is.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

Facts = dict[str, str]

NAMES = Path(__file__).parent / "names"


class Parameter(NamedTuple):
    name: str
    default: str  # Empty if it is required.
    by_name: bool


class Signature(NamedTuple):
    positional: list[Parameter]
    keywords: list[Parameter]
    stars: set[int]  # 1 for *args, and 2 for **keywords.


def includes(words: Iterable[str]) -> str:
    return " ".join(["includes", *words])


def parse_signature(text: str) -> Signature:
    parts = [part for part in text[1:-1].split(", ") if part]
    parsed, by_name, past_star = Signature([], [], set()), "/" not in parts, False
    for part in parts:
        name, _, default = part.partition("=")
        if name == "/":
            by_name = True
        elif name.startswith("*"):
            past_star = True
            parsed.stars.update([name.count("*")] if name != "*" else [])
        else:
            group = parsed.keywords if past_star else parsed.positional
            group.append(Parameter(name, default, by_name))
    return parsed


def takes_old_calls(old: Signature, new: Signature) -> bool:
    extra = len(new.positional) - len(old.positional)
    if extra < 0 or not old.stars <= new.stars or (extra and 1 in old.stars):
        return False
    others = {each.name: each for each in new.positional[len(old.positional) :] + new.keywords}
    pairs = [*zip(old.positional, new.positional, strict=False)]
    pairs += [(each, others.pop(each.name, None)) for each in old.keywords]
    return all(each.default for each in others.values()) and all(
        now is not None
        and was.default in ("", now.default)
        and (not was.by_name or (now.by_name and now.name == was.name))
        for was, now in pairs
    )


def bounds_of(value: str) -> dict[str, float]:
    return {key: float(bound) for key, bound in (word.split("=") for word in value.split()[2:])}


def what_changed(old: str, new: str | None) -> str:
    """Empty if new keeps the promise of old."""
    if new is None:
        return "is gone"
    if old.startswith("includes") and new.startswith("includes"):
        words = {form for word in new.split() for form in (word, word.split(":")[0])}
        lost = [word for word in old.split() if word not in words]
        return f"has lost {' '.join(lost)}" if lost else ""
    if old.startswith("at least") and new.startswith("at least"):
        kept = int(new.split()[2]) >= int(old.split()[2])
    elif old.startswith("at most") and new.startswith("at most"):
        now = bounds_of(new)
        kept = all(key in now and now[key] <= bound for key, bound in bounds_of(old).items())
    elif old.startswith("(") and new.startswith("("):
        kept = takes_old_calls(parse_signature(old), parse_signature(new))
    else:
        kept = old == new
    return "" if kept else f"was `{old}` and is `{new}`"


def lines_of(facts: Facts) -> list[str]:
    return [f"{name}: {value}" if value else name for name, value in facts.items()]


def recorded(area: str) -> list[str]:
    path = NAMES / f"{area}.txt"
    return path.read_text().splitlines() if path.exists() else []


def breaks(lines: list[str], today: Facts) -> list[str]:
    """A sentence for each recorded line that no longer holds."""
    pairs = [line.partition(": ")[::2] for line in lines]
    changes = [(name, what_changed(value, today.get(name))) for name, value in pairs]
    return list(dict.fromkeys(f"{name} {change}" for name, change in changes if change))


def additions(lines: list[str], today: Facts) -> list[str]:
    """The lines to append. A value that has grown gets a second line, and both must hold."""
    known = set(lines)
    return [line for line in lines_of(today) if line not in known]


def append(area: str, lines: list[str]) -> None:
    with (NAMES / f"{area}.txt").open("a") as file:
        file.writelines(f"{line}\n" for line in lines)
