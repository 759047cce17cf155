"""Has the daemon compute lazy values: in one program, or in several if its limits say so."""

import contextlib
import enum
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _aio, _arguments, _call, _checkpoints, _graph, _program, _transfer, _wire
from ._backlog import TINY_BYTES
from ._deadline import Deadline
from ._error import Error, invalid
from ._graph import SMALL_BYTES, Node, Value
from ._program import Program
from ._replies import DryRun
from ._session import Handle, Session

# Of a message: for the device, the contracts and the times, and for each handle to free.
_SPARE_BYTES, _FREE_BYTES = 128, 10
_MOST_FREES = 1024
_NO_ROOM = ("OUT_OF_MEMORY", "TOO_LARGE", "QUOTA")


class Goal(enum.Enum):
    """What becomes of the values that were asked for."""

    KEEP = enum.auto()  # They stay resident.
    SPARE = enum.auto()  # They stay resident if there is room, since nobody has asked.
    READ = enum.auto()  # They come back, and are remembered.
    READ_ONCE = enum.auto()  # They come back, and nobody can ask again.


_Steps = list[tuple[Value, Node]]
_Goals = dict[Value, Goal]


class Evaluation:
    """The requests that serve one of the user's calls."""

    def __init__(
        self, session: Session, device: str | None, require: object, deadline: Deadline
    ) -> None:
        self._session = session
        self._deadline = deadline
        self._device = None if device is None else _arguments.text(device, "device")
        self._options = {"device": self._device, "require": _arguments.contracts(require)}
        self._arrived: dict[Value, NDArray[Any]] = {}

    def keep(self, values: Sequence[Value]) -> None:
        """Makes the values resident."""
        self._compute(dict.fromkeys(values, Goal.KEEP))
        for value in values:
            self._upload(value)

    def cut(self, needed: Sequence[Value], aside: Sequence[Value]) -> None:
        """Makes some values resident, and computes those of a backlog with them if it can.

        A fault in the latter is left for the line that reads them.
        """
        if aside:
            goals = {each: Goal.READ if each.nbytes <= TINY_BYTES else Goal.KEEP for each in aside}
            with contextlib.suppress(Error):
                self._compute(goals | dict.fromkeys(needed, Goal.KEEP))
        self.keep(needed)

    def read(self, values: Sequence[Value], goal: Goal = Goal.READ) -> list[NDArray[Any]]:
        """Gives each value as a new array."""
        self._compute(dict.fromkeys(values, goal))
        return [self._fetch(value) for value in values]

    async def read_async(self, values: Sequence[Value], goal: Goal) -> list[NDArray[Any]]:
        """The same for a task. Only a transfer, or a failure to be mended, takes a thread."""
        if not await self._compute_async(values, goal):
            await _aio.in_thread(lambda: self._compute(dict.fromkeys(values, goal)))
        if all(value in self._arrived or not isinstance(value.state, Handle) for value in values):
            return [self._fetch(value) for value in values]
        return await _aio.in_thread(lambda: [self._fetch(value) for value in values])

    def plan(self, values: Sequence[Value]) -> DryRun:
        """Asks how the values that are still to be computed would be, as one program."""
        order, leaves = _graph.walk(values)
        if not order:
            raise invalid("there is nothing to plan: the elements are already there")

        def send() -> bytes:
            program = Program(list(order.items()), dry_run=True)
            wanted = dict.fromkeys(value for value in values if value in order)
            outputs = [{"value": program.number_of(value)} for value in wanted]
            request = program.encode({"outputs": outputs, **self._options})
            return self._session.channel.send("Run", request, self._deadline.left())

        if any(isinstance(leaf.state, Handle) for leaf in leaves):
            return _call.decode_dry_run(self._session.within(send, self._deadline))
        return _call.decode_dry_run(self._session.channel.retrying(send, self._deadline))

    def _fetch(self, value: Value) -> NDArray[Any]:
        if value in self._arrived:
            return self._arrived.pop(value)
        state = value.state
        if isinstance(state, Handle):
            return _transfer.get(self._session, state, self._deadline)
        assert not isinstance(state, Node)
        return state.copy()

    def _upload(self, value: Value) -> None:
        if isinstance(state := value.state, np.ndarray):
            device = None if self._device == "auto" else self._device
            value.settle(_transfer.put(self._session, state, None, device, self._deadline))

    def _compute(self, wanted: _Goals) -> None:
        order, leaves = _graph.walk(list(wanted))
        if not order:
            return
        self._session.open(self._deadline)
        for leaf in self._too_large_to_carry(leaves):
            self._upload(leaf)
        programs = self._programs(order, leaves, wanted)
        del order, leaves
        for steps, goals in programs:
            try:
                self._session.within(functools.partial(self._run, steps, goals), self._deadline)
                continue
            except Error as error:
                if error.reason not in _NO_ROOM or Goal.SPARE not in goals.values():
                    raise
            needed: _Goals = {
                value: goal for value, goal in goals.items() if goal is not Goal.SPARE
            }
            self._session.within(functools.partial(self._run, steps, needed), self._deadline)

    async def _compute_async(self, values: Sequence[Value], goal: Goal) -> bool:
        """Whether it has left nothing for `_compute`."""
        order, leaves = _graph.walk(values)
        if not self._session.is_open or self._too_large_to_carry(leaves):
            return not order
        programs = self._programs(order, leaves, dict.fromkeys(values, goal))
        del order, leaves
        try:
            for steps, goals in programs:
                run = functools.partial(self._run_async, steps, goals)
                await self._session.channel.retrying_async(run, self._deadline)
        except Error as error:
            if error.reason not in (*_NO_ROOM, "SESSION_EXPIRED"):
                raise
            return False
        return True

    def _room(self) -> int:
        return self._session.max_message - _SPARE_BYTES

    def _too_large_to_carry(self, leaves: Sequence[Value]) -> list[Value]:
        most = self._room() // 8
        return [
            leaf for leaf in leaves if leaf.nbytes > most and not isinstance(leaf.state, Handle)
        ]

    def _programs(
        self, order: dict[Value, Node], leaves: Sequence[Value], goals: _Goals
    ) -> Iterator[tuple[_Steps, _Goals]]:
        """Cuts the work into programs. Each must have run before the next is drawn."""
        spare = set(_checkpoints.choose(order, leaves))
        steps = list(order.items())
        readers = Counter(id(each) for _, node in steps for each in node.inputs)
        del order, leaves  # A value that no later step holds can then be freed.
        while steps:
            count = _program.fit(steps, self._room() * 7 // 8, self._session.max_nodes)
            part = steps[:count]
            del steps[:count]
            if steps:
                readers.subtract(id(each) for _, node in part for each in node.inputs)
            outputs = {}
            for value, _ in part:
                if value in goals or (steps and readers[id(value)]):
                    outputs[value] = goals.get(value, Goal.KEEP)
                elif value in spare:
                    outputs[value] = Goal.SPARE
            yield part, outputs

    def _run(self, steps: _Steps, goals: _Goals) -> None:
        with self._exchange(steps, goals) as (encode, take):
            take(self._session.channel.send("Run", encode(), self._deadline.left()))

    async def _run_async(self, steps: _Steps, goals: _Goals) -> None:
        with self._exchange(steps, goals) as (encode, take):
            take(await self._session.channel.send_async("Run", encode(), self._deadline.left()))

    @contextlib.contextmanager
    def _exchange(
        self, steps: _Steps, goals: _Goals
    ) -> Iterator[tuple[Callable[[], bytes], Callable[[bytes], None]]]:
        """Gives what makes one Run's request, and what takes its reply."""
        room = self._room()
        most_frees = min(room // 8 // _FREE_BYTES, _MOST_FREES, self._session.max_nodes)
        small = min(SMALL_BYTES, room // 8)
        room -= 2 * sum(map(_program.description_bytes, goals))
        sent, kept = [], []
        for value, goal in goals.items():
            comes_back = goal in (Goal.READ, Goal.READ_ONCE) and value.nbytes <= room
            if comes_back:
                sent.append(value)
                room -= value.nbytes
            if not comes_back or (goal is Goal.READ and value.nbytes > small):
                kept.append(value)

        program = Program(steps)
        outputs: list[dict[str, object]] = [{"value": program.number_of(value)} for value in sent]
        with (
            self._session.storing(len(kept)) as handles,
            self._session.taking_garbage(most_frees) as garbage,
        ):
            for value, handle in zip(kept, handles, strict=True):
                outputs.append(
                    {"value": program.number_of(value), "keep": {"handle": handle.number}}
                )
            fields = {"outputs": outputs, "free": garbage, **self._options}
            replies: list[bytes] = []
            yield functools.partial(program.encode, fields), replies.append
            reply, tensors = _call.split_reply(replies.pop())
            if len(tensors) != len(outputs):
                raise _wire.malformed(f"{len(tensors)} outputs for {len(outputs)}")

        for value, handle, tensor in zip(kept, handles, tensors[len(sent) :], strict=True):
            if value.awaits_shape():
                value.take_shape(_wire.decode_tensor(tensor)[1])
            handle.device = reply.device
            value.settle(handle)
        for value, tensor in zip(sent, tensors, strict=False):
            self._arrived[value] = _wire.decode_array(tensor)
            if goals[value] is Goal.READ and isinstance(value.state, Node):
                value.settle(self._arrived[value].copy())
