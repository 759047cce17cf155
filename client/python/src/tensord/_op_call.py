"""One op whose result comes back at once: by a Call where that can be, and else by a program."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _aio, _call, _wire
from ._builder import Builder, Holder
from ._deadline import Deadline
from ._error import Error
from ._evaluation import Evaluation, Goal
from ._graph import Value
from ._session import Handle


@dataclass(slots=True)
class OpCall:
    """The arguments of `Client.call`."""

    builder: Builder
    op: str
    inputs: Sequence[object]
    attrs: Mapping[str, object]
    device: str | None
    require: str | Iterable[str] | None
    dry_run: bool
    deadline: Deadline

    def run(self) -> Any:
        """Gives the result, or the dry run."""
        if parts := self._inline():
            request = self.builder.session.channel.request
            try:
                # No name holds the request, so it is freed before the result is allocated.
                return self._decode(request("Call", _wire.join(parts), self.deadline))
            except Error as error:
                if self._is_final(error):
                    raise
        return self._as_program()

    async def run_async(self) -> Any:
        """The same for a task."""
        if parts := self._inline():
            request = self.builder.session.channel.request_async
            try:
                return self._decode(await request("Call", _wire.join(parts), self.deadline))
            except Error as error:
                if self._is_final(error):
                    raise
        if self.dry_run or not self.builder.knows(self.op):
            return await _aio.in_thread(self._as_program)
        with self._borrowing() as (evaluation, result):
            return (await evaluation.read_async([result], Goal.READ_ONCE))[0]

    def _inline(self) -> list[_wire.Encoded] | None:
        """The parts of a Call. Only a program can leave an input out."""
        for index, each in enumerate(self.inputs):
            if isinstance(each, Holder) or (index and each is None):
                return None
        device = self.builder.device if self.device is None else self.device
        parts = _call.encode_request(
            self.op, self.inputs, self.attrs, device, self.require, self.dry_run
        )
        fits = self.dry_run or _wire.size_of(parts) <= self.builder.session.max_message
        return parts if fits else None

    def _is_final(self, error: Error) -> bool:
        """The request or the result may be too large, for a daemon whose limit is not yet known."""
        return self.dry_run or error.reason != "TOO_LARGE"

    def _decode(self, reply: bytes) -> Any:
        if self.dry_run:
            return _call.decode_dry_run(reply)
        results = _call.decode_results(reply)
        return results[0] if len(results) == 1 else tuple(results)

    def _as_program(self) -> Any:
        try:
            with self._borrowing() as (evaluation, result):
                if self.dry_run:
                    return evaluation.plan([result])
                return evaluation.read([result], Goal.READ_ONCE)[0]
        finally:
            self.builder.session.try_flush(self.deadline)

    @contextlib.contextmanager
    def _borrowing(self) -> Iterator[tuple[Evaluation, Value]]:
        evaluation = self.builder.evaluation(self.device, self.require, self.deadline)
        result, borrowed = self.builder.borrow(self.op, self.inputs, self.attrs, self.deadline)
        try:
            yield evaluation, result
        finally:
            # Collection would come too late, since a traceback holds these.
            for value in (result, *borrowed):
                if isinstance(value.state, Handle):
                    value.state.free()
