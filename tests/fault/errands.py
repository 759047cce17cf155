"""Each kind of request, with its right answer. The sweep and the soak both run these.

An errand gets a Visit, whose member has an open session. It passes the request in question to
`visit.attempt`, which may fail it and try again. Whatever it stores is freed for it afterwards.
"""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

import grpc
import numpy as np
from fault.member import COMPUTE, Member, Refused
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2
from harness import models
from harness.programs import at, counting, keep, node, program, results
from harness.resident import failure, memfd, offer
from harness.stock import array_of, tensor

CODES = {code.value[0]: code.name for code in grpc.StatusCode}
SMALL = np.arange(12, dtype=np.int32).reshape(3, 4)
# Past what is pooled, and past what is computed at once. The second is for the thread pool.
MEDIUM = np.arange(20_000, dtype=np.int32)
LARGE = np.arange(600_000, dtype=np.int32)


@dataclass
class Visit:
    member: Member
    device: str = "cpu"
    attempt: Callable = lambda request: request()
    names: list = field(default_factory=list)

    def name(self):
        self.names.append(secrets.token_hex(8))
        return self.names[-1]

    def ask(self, method, /, **fields):
        return self.attempt(lambda: self.member.ask(method, **fields))

    def run(self, *arguments, **fields):
        return self.ask("Run", **program(*arguments, device=self.device, **fields))

    def __enter__(self):
        self.member.session = secrets.token_hex(16)
        self.member.ask("OpenSession", lease_seconds=60, device=self.device)
        return self

    def __exit__(self, *_):
        self.member.ask("CloseSession")
        if self.names:
            self.member.session = ""
            self.member.free(*self.names, missing_ok=True)


@dataclass
class Errand:
    run: Callable
    paths: list
    gpu: bool  # It takes another way on a GPU.
    local: bool  # It needs the Unix socket.
    admin: bool


ERRANDS = {}


def errand(*methods, gpu=False, local=False, admin=False):
    def add(function):
        paths = [each if "/" in each else f"/{COMPUTE.full_name}/{each}" for each in methods]
        ERRANDS[function.__name__] = Errand(function, paths, gpu, local, admin)
        return function

    return add


def same(got, expected):
    assert got.dtype == expected.dtype and np.array_equal(got, expected), "a wrong answer"


def doubling(visit, array, **fields):
    inputs = [tensor(array), tensor(array)]
    return visit.ask("Call", op="add", inputs=inputs, device=visit.device, **fields).outputs[0]


@errand("Call", gpu=True)
def small_call(visit):
    same(array_of(doubling(visit, SMALL)), SMALL * 2)


@errand("Call", gpu=True)
def medium_call(visit):
    same(array_of(doubling(visit, MEDIUM)), MEDIUM * 2)


@errand("Call")
def large_call(visit):
    same(array_of(doubling(visit, LARGE)), LARGE * 2)


@errand("Call")
def call_with_numbers(visit):
    numbers = {"tensor": {"dtype": "i32", "shape": [2000], "int_values": range(0, -2000, -1)}}
    reply = visit.ask("Call", op="abs", inputs=[numbers], as_values=True, device="cpu")
    assert list(reply.outputs[0].int_values) == list(range(2000))


@errand("Call")
def bad_call(visit):
    def request():
        refusal = failure(visit.member.ask, "Call", op="add", inputs=[tensor(SMALL)])
        if refusal[0] != "INVALID_ARGUMENT":
            raise Refused(*refusal)

    visit.attempt(request)


@errand("Run")
def dry_run(visit):
    reply = visit.ask("Run", **counting(SMALL, 100, dry_run=True, device="cpu"))
    assert list(reply.outputs[0].shape) == [3, 4] and reply.plan.count("add") >= 100


@errand("Run")
def long_program(visit):
    same(results(visit.ask("Run", **counting(SMALL, 300, device="cpu")))[0], SMALL + 300)


@errand("Run", gpu=True)
def program_on_residents(visit):
    """Its inputs are on the CPU and on the device, and it frees one and replaces a name."""
    member, name = visit.member, visit.name()
    member.put(1, SMALL + 2)
    member.put(2, SMALL, device="cpu")
    member.put(name, SMALL)
    outputs = [keep(2, 3), keep(2, name), 3]
    reply = visit.run([at(1), at(2)], node("add", 0, 1), node("max", 2), outputs=outputs, free=[1])
    assert array_of(reply.outputs[2]) == SMALL.max() * 2 + 2
    same(member.get(3), SMALL * 2 + 2)
    same(member.get(name), SMALL * 2 + 2)
    assert failure(member.get, 1)[1] == "UNKNOWN_TENSOR"


@errand("Run", gpu=True)
def unknown_shapes(visit):
    """Each result is copied to a buffer of its true size after the run."""
    mask = SMALL % 5 == 0
    nodes = node("compress", 0, 1), node("nonzero", 1)
    reply = visit.run([SMALL, mask], *nodes, outputs=[keep(2, 1), 3])
    same(visit.member.get(1), SMALL[mask])
    same(array_of(reply.outputs[1]), np.array(mask.nonzero()))


@errand("Call")
def unknown_shape_as_numbers(visit):
    """It sorts in a workspace, and the list is made after the run."""
    inputs = [tensor(MEDIUM % 2000)]
    reply = visit.ask("Call", op="unique_values", inputs=inputs, as_values=True, device="cpu")
    assert list(reply.outputs[0].int_values) == list(range(2000))


@errand("Stream", gpu=True)
def stream(visit):
    inputs = [SMALL, MEDIUM if visit.device == "cpu" else SMALL + 1]
    runs = [program([x, x], node("add", 0, 1), device=visit.device) for x in inputs]

    def request():
        requests = ({"id": i, "run": run} for i, run in enumerate(runs))
        replies, refusals = visit.member.begin("stream_stream", "Stream", requests), []
        for i, (array, reply) in enumerate(zip(inputs, replies, strict=True)):
            assert reply.id == i
            if reply.HasField("error"):
                refusals.append((CODES[reply.error.code], reply.error.reason, reply.error.message))
            else:
                same(results(reply.reply)[0], array * 2)
        if refusals:
            raise Refused(*refusals[0])

    visit.attempt(request)


@errand("Put", gpu=True)
def put_in_chunks(visit):
    visit.attempt(lambda: visit.member.put(1, LARGE))
    same(visit.member.get(1), LARGE)


def replace_name(visit, **fields):
    name = visit.name()
    visit.member.put(name, SMALL, **fields)
    first = {"keep": {"name": name, "handle": 1}, **tensor(MEDIUM), **fields}
    visit.attempt(lambda: visit.member.upload(first))
    same(visit.member.get(name), MEDIUM)


@errand("Put", gpu=True)
def put_over_a_name(visit):
    replace_name(visit)


@errand("Put")
def put_shared(visit):
    replace_name(visit, shared=True)


@errand("Put", gpu=True)
def put_durable(visit):
    name = visit.name()
    assert visit.attempt(lambda: visit.member.put(name, MEDIUM, durable=True)).durable
    same(visit.member.get(name), MEDIUM)


@errand("Put")
def put_over_a_durable(visit):
    replace_name(visit, durable=True)


@errand("Copy")
def copy_to_a_durable(visit):
    name = visit.name()
    visit.member.put(1, SMALL)
    assert visit.attempt(lambda: visit.member.copy(1, name, durable=True)).durable
    same(visit.member.get(name), SMALL)


@errand("Run")
def result_over_a_durable(visit):
    name = visit.name()
    visit.member.put(name, SMALL, durable=True)
    visit.run([at(name), 1], node("add", 0, 1), outputs=[keep(2, name)])
    same(visit.member.get(name), SMALL + 1)


@errand("Free")
def free_durables(visit):
    names = [visit.name(), visit.name()]
    for name in names:
        visit.member.put(name, SMALL, durable=True)
    visit.attempt(lambda: visit.member.free(*names))
    assert not set(names) & set(visit.member.listing())


@errand("Get", gpu=True)
def get_in_chunks(visit):
    visit.member.put(1, MEDIUM)
    same(visit.attempt(lambda: visit.member.get(1, chunk_bytes=30_000)), MEDIUM)


@errand("Copy", gpu=True)
def copy_to_the_device(visit):
    name = visit.name()
    visit.member.put(1, MEDIUM, device="cpu")
    visit.attempt(lambda: visit.member.copy(1, {"handle": 2, "name": name}, device=visit.device))
    same(visit.member.get(name), MEDIUM)


@errand("Copy", gpu=True)
def move_to_the_cpu(visit):
    visit.member.put(1, MEDIUM)
    assert visit.attempt(lambda: visit.member.copy(1, device="cpu")).device == "cpu"
    same(visit.member.get(1), MEDIUM)


@errand("List")
def listing(visit):
    name = visit.name()
    visit.member.put({"handle": 1, "name": name}, SMALL)
    assert {1, name} <= set(visit.attempt(visit.member.listing))


@errand("Free", gpu=True)
def free(visit):
    keys = [1, 2, visit.name()]
    for key in keys:
        visit.member.put(key, SMALL)
    visit.attempt(lambda: visit.member.free(*keys))
    assert not set(keys) & set(visit.member.listing())


@errand("OpenSession")
def open_session(visit):
    visit.member.ask("CloseSession")
    visit.member.session = secrets.token_hex(16)
    assert visit.ask("OpenSession", lease_seconds=30).lease_seconds == 30


@errand("RenewSession")
def renew_session(visit):
    assert visit.ask("RenewSession").lease_seconds == 60


@errand("CloseSession", gpu=True)
def close_session(visit):
    visit.member.put(1, MEDIUM)
    visit.ask("CloseSession")
    assert failure(visit.member.get, 1)[0] == "NOT_FOUND"


@errand("ListSessions", "EvictSession", admin=True)
def evict_session(visit):
    """It knows its own session by the lease."""
    visit.member.ask("OpenSession", lease_seconds=77)
    visit.member.put(1, MEDIUM)
    (own,) = (each for each in visit.ask("ListSessions").sessions if each.lease_seconds == 77)
    visit.ask("EvictSession", number=own.number)
    assert failure(visit.member.get, 1)[1] == "SESSION_EXPIRED"


@errand("ListOps")
def list_ops(visit):
    assert "add" in {op.name for op in visit.ask("ListOps").ops}


@errand("Status", admin=True)
def status(visit):
    assert visit.ask("Status").devices[0].name == "cpu"


@errand("Run", "Put", "Get", gpu=True, local=True)
def shared_memory(visit):
    member, size = visit.member, MEDIUM.nbytes

    def share():
        try:
            link, answer = offer(member.address, f"{member.session} Bearer {member.token}", file)
        except ConnectionError:
            answer = ""
        else:
            if answer.startswith("ok "):
                return link, int(answer[3:])
            link.close()
        reason, _, message = answer.removeprefix("error ").partition(": ")
        raise Refused("RESOURCE_EXHAUSTED" if answer else "HUNG_UP", reason, message)

    with memfd(3 * size) as file:
        file.write(MEDIUM.tobytes())
        link, region = visit.attempt(share)
        with link:
            parts = [{"region": region, "offset": i * size, "length": size} for i in range(3)]
            shared = {"tensor": {"dtype": "i32", "shape": MEDIUM.shape, "shared": parts[0]}}
            visit.attempt(lambda: member.upload({"keep": {"handle": 1}, **shared}))
            visit.attempt(lambda: list(member.start_get(1, into=parts[1])))
            visit.run([shared, at(1)], node("add", 0, 1), outputs=[{"value": 2, "into": parts[2]}])
            same(np.frombuffer(file.read(), np.int32), np.concatenate([MEDIUM, MEDIUM * 2]))


@errand("/metrics")
def scrape(visit):
    page = visit.attempt(lambda: visit.member.fetch("/metrics"))
    assert "tensord_" in page and page.endswith("\n")


@errand("/v2/health/live", "/v2/health/ready")
def health_over_http(visit):
    for state in ("live", "ready"):
        visit.attempt(lambda state=state: visit.member.fetch(f"/v2/health/{state}"))


TABLE = MEDIUM.reshape(-1, 4)
IDS = np.array([[2, 0], [1, 1]])
BATCHED = """max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 200 }
output { name: "rows" label_filename: "labels.txt" }
"""
PLACES = {"cpu": "kind: KIND_CPU", "cuda:0": "gpus: 0"}


def save_models(root, gpu):
    """One that is named after each device, and a spare. Gives their names."""
    places = {**(PLACES if gpu else {"cpu": PLACES["cpu"]}), "spare": PLACES["cpu"]}
    for name, place in places.items():
        config = f"{BATCHED} instance_group {{ {place} }}"
        folder = models.save_model(root, name, models.lookup_model(TABLE), config=config)
        (folder / "labels.txt").write_text("a\nb\n")
    return list(places)


def model_errand(*methods, **options):
    return errand(*(models.SERVICE + method for method in methods), **options)


def look_up(member, model, ids=IDS):
    answer = member.ask_models("ModelInfer", models.infer_request(model, {"ids": ids}))
    same(models.arrays_of(answer)["rows"], TABLE[ids])


@model_errand("ModelInfer", gpu=True)
def inference(visit):
    visit.attempt(lambda: look_up(visit.member, visit.device))


@model_errand("ModelStreamInfer")
def streamed_inference(visit):
    def request():
        message = models.infer_request("cpu", {"ids": IDS}).SerializeToString()
        path = models.SERVICE + "ModelStreamInfer"
        (answer,) = visit.member.raw("stream_stream", path, iter([message]))
        reply = models.pb.ModelStreamInferResponse.FromString(answer)
        if reply.error_message:
            # A stream's error has only its text.
            no_memory = "out of memory" in reply.error_message
            reason = "OUT_OF_MEMORY" if no_memory else "QUOTA"
            assert no_memory or "the tenant" in reply.error_message, reply.error_message
            raise Refused("RESOURCE_EXHAUSTED", reason, reply.error_message)
        same(models.arrays_of(reply.infer_response)["rows"], TABLE[IDS])

    visit.attempt(request)


@errand("/v2/models/cpu/infer")
def inference_over_http(visit):
    ids = {"name": "ids", "datatype": "INT64", "shape": IDS.shape, "data": IDS.tolist()}
    body = json.dumps({"inputs": [ids]}).encode()
    page = visit.attempt(lambda: visit.member.fetch("/v2/models/cpu/infer", body))
    assert json.loads(page)["outputs"][0]["data"] == TABLE[IDS].ravel().tolist()


@model_errand("ServerLive", "ServerReady", "ServerMetadata", "RepositoryIndex")
def describe_the_server(visit):
    def ask(method):
        return visit.attempt(lambda: visit.member.ask_models(method))

    assert ask("ServerLive").live and ask("ServerReady").ready and ask("ServerMetadata").extensions
    assert ("cpu", "READY") in {(m.name, m.state) for m in ask("RepositoryIndex").models}


@model_errand("ModelReady", "ModelMetadata", "ModelConfig", "ModelStatistics")
def describe_a_model(visit):
    def ask(method):
        return visit.attempt(lambda: visit.member.ask_models(method, name="cpu"))

    assert ask("ModelReady").ready and ask("ModelMetadata").inputs[0].name == "ids"
    assert ask("ModelConfig").config.max_batch_size == 8
    assert ask("ModelStatistics").model_stats[0].name == "cpu"


@model_errand("RepositoryModelLoad", gpu=True, admin=True)
def reload_a_model(visit):
    visit.attempt(lambda: visit.member.ask_models("RepositoryModelLoad", model_name=visit.device))
    look_up(visit.member, visit.device)


@model_errand("RepositoryModelUnload", admin=True)
def unload_a_model(visit):
    member = visit.member
    visit.attempt(lambda: member.ask_models("RepositoryModelUnload", model_name="spare"))
    assert failure(look_up, member, "spare")[0] == "UNAVAILABLE"
    member.ask_models("RepositoryModelLoad", model_name="spare")


CHECK, WATCH = (f"/grpc.health.v1.Health/{name}" for name in ("Check", "Watch"))
REFLECTIONS = [
    f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
    for version in ("v1", "v1alpha")
]


@errand(CHECK, WATCH)
def health(visit):
    def watch():
        states = visit.member.raw("unary_stream", WATCH, b"")
        try:
            return next(states)
        finally:
            states.cancel()

    for request in (lambda: visit.member.raw("unary_unary", CHECK, b""), watch):
        reply = health_pb2.HealthCheckResponse.FromString(visit.attempt(request))
        assert reply.status == reply.SERVING


def reflect(member, path=REFLECTIONS[0], **question):
    request = reflection_pb2.ServerReflectionRequest(**question).SerializeToString()
    (answer,) = member.raw("stream_stream", path, iter([request]))
    reply = reflection_pb2.ServerReflectionResponse.FromString(answer)
    if reply.HasField("error_response"):
        error = reply.error_response
        raise Refused(CODES[error.error_code], None, error.error_message)
    return reply


@errand(*REFLECTIONS)
def reflection(visit):
    member, name = visit.member, COMPUTE.full_name
    services = visit.attempt(lambda: reflect(member, list_services="")).list_services_response
    assert name in {service.name for service in services.service}
    files = visit.attempt(lambda: reflect(member, REFLECTIONS[1], file_containing_symbol=name))
    assert b"CallRequest" in files.file_descriptor_response.file_descriptor_proto[0]
