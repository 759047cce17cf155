"""The model repository, over the Open Inference Protocol."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _arguments, _dtypes, _schema, _wire
from ._channel import Channel
from ._deadline import Deadline
from ._error import Error
from ._retry import Effect

# The model may have been unloaded since it was listed, and another server may lack the call.
_GAPS = ("NOT_FOUND", "UNIMPLEMENTED", "FAILED_PRECONDITION", "UNAVAILABLE")


@dataclass(frozen=True)
class ModelPort:
    """An input or an output of a model. -1 in its shape is any size."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Model:
    """One version of a model. Only one whose state is "READY" has more than a ``reason``.

    ``batch_sizes`` gives the number of runs at each size of batch.
    """

    name: str
    version: str
    state: str
    reason: str
    inputs: tuple[ModelPort, ...] = ()
    outputs: tuple[ModelPort, ...] = ()
    device: str | None = None
    precision: str | None = None
    max_batch_size: int = 0
    dynamic_batching: bool = False
    max_queue_delay_us: int = 0
    weight_bytes: int = 0
    requests: int = 0
    errors: int = 0
    runs: int = 0
    batch_sizes: dict[int, int] = field(default_factory=dict)


def ask(
    channel: Channel,
    method: str,
    deadline: Deadline,
    fields: dict[str, str],
    effect: Effect = Effect.NONE,
) -> Any:
    """Makes a call that carries no tensors."""
    request = _schema.inference(f"{method}Request")(**fields).SerializeToString()
    reply = channel.request(method, request, deadline, effect)
    return _wire.parse(_schema.inference(f"{method}Response"), reply)


def change(channel: Channel, method: str, name: str, deadline: Deadline) -> None:
    """Loads or unloads a model. A second time could undo what another admin did in between."""
    ask(channel, method, deadline, {"model_name": _arguments.text(name, "name")}, Effect.NAMES)


def _signature(reply: Any) -> dict[str, Any]:
    return {
        side: tuple(
            ModelPort(each.name, _dtypes.from_datatype(each.datatype), tuple(each.shape))
            for each in getattr(reply, side)
        )
        for side in ("inputs", "outputs")
    }


def _settings(reply: Any) -> dict[str, Any]:
    config, devices = reply.config, []
    for group in config.instance_group:
        devices += ["cpu"] if group.kind == group.KIND_CPU else [f"cuda:{n}" for n in group.gpus]
    return {
        "device": ",".join(devices) or None,
        "precision": config.parameters["precision"].string_value or None,
        "max_batch_size": config.max_batch_size,
        "dynamic_batching": config.HasField("dynamic_batching"),
        "max_queue_delay_us": config.dynamic_batching.max_queue_delay_microseconds,
    }


def _use(reply: Any) -> dict[str, Any]:
    if not reply.model_stats:
        return {}
    model = reply.model_stats[0]
    return {
        "weight_bytes": sum(each.byte_size for each in model.memory_usage),
        "requests": model.inference_stats.success.count,
        "errors": model.inference_stats.fail.count,
        "runs": model.execution_count,
        "batch_sizes": {each.batch_size: each.compute_infer.count for each in model.batch_stats},
    }


_PARTS = {"ModelMetadata": _signature, "ModelConfig": _settings, "ModelStatistics": _use}


def _describe(channel: Channel, entry: Any, deadline: Deadline) -> Model:
    names = {"name": entry.name, "version": entry.version}
    details: dict[str, Any] = {}
    for method, read in _PARTS.items() if entry.state == "READY" else ():
        try:
            details |= read(ask(channel, method, deadline, names))
        except Error as error:
            if error.code not in _GAPS:
                raise
    return Model(entry.name, entry.version, entry.state, entry.reason, **details)


def list_models(channel: Channel, name: str | None, deadline: Deadline) -> list[Model]:
    """Every version of one model, or of all."""
    entries = ask(channel, "RepositoryIndex", deadline, {}).models
    models = [_describe(channel, each, deadline) for each in entries if name in (None, each.name)]
    if name is not None and not models:
        raise Error(f"there is no model {name!r}", "NOT_FOUND")
    return models
