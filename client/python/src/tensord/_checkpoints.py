"""Which values of a program to keep although nobody has asked, so that no loop repeats its work."""

from collections.abc import Iterator, Sequence

from ._graph import SMALL_BYTES, Making, Node, Recipe, Value

_LONG_CHAIN = 32
_MOST = 16
# Broadcasting can describe far more than any memory holds, and such a value may never need storing.
_MOST_SPREAD_BYTES = 256 << 20


def choose(order: dict[Value, Node], leaves: Sequence[Value]) -> list[Value]:
    """Also notes that these nodes have run. Only a value that something can still use is chosen."""
    repeated = {
        each
        for node in order.values()
        if not node.ran
        for each in node.inputs
        if isinstance(each, Value) and each in order and order[each].ran
    }
    for node in order.values():
        if not node.ran:
            node.ran = True
            for each in node.inputs:
                if isinstance(each, Value):
                    each.waiting -= 1

    # A loop makes each state as it made the last, which was kept or is now being made again.
    states = {leaf.made_by for leaf in leaves if leaf.made_by}
    states |= {order[each].recipe for each in repeated if not _lives(each) and _is_dear(each)}
    chosen = dict.fromkeys(_promising(order, states))
    if repeated:
        stored = (_behind_views(each, order) for each in order if each in repeated and _lives(each))
        chosen |= dict.fromkeys(each for each in stored if each in order and _is_dear(each))
    best = list(chosen)[-_MOST:]
    for value in best:
        value.made_by = order[value].recipe
    return best


def _lives(value: Value) -> bool:
    return value.waiting > 0 or value.is_owned()


def _promising(order: dict[Value, Node], states: set[Recipe]) -> Iterator[Value]:
    """The next state of a loop, the end of a long chain, and a small digest of much data."""
    for value, node in order.items():
        if not _lives(value):
            continue
        is_next_state = bool(states) and node.recipe in states
        if is_next_state or (value.depth >= _LONG_CHAIN and not value.is_spread()):
            yield value
        elif value.nbytes <= SMALL_BYTES < value.widest:
            stored = _behind_views(value, order)
            if stored in order:
                yield stored if stored.nbytes <= SMALL_BYTES else value


def _behind_views(value: Value, order: dict[Value, Node]) -> Value:
    """What to store for a view: its source, unless it is a small part of what nothing else uses."""
    source = value
    while source in order and order[source].recipe.making is Making.VIEW:
        if not isinstance(behind := order[source].inputs[0], Value):
            break
        source = behind
    return value if source in order and source.size > value.size and not _lives(source) else source


def _is_dear(value: Value) -> bool:
    """Whether a value that is computed for the second time should not be for a third."""
    if value.is_spread():
        return value.nbytes <= _MOST_SPREAD_BYTES
    return max(value.held, value.nbytes) > SMALL_BYTES or value.widest > SMALL_BYTES
