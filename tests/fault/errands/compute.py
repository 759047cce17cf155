"""The errands of tensord's own service."""

import secrets

import numpy as np
from fault.errands.visit import CODES, LARGE, MEDIUM, SMALL, errand, same
from fault.member import Refused
from harness.programs import at, counting, keep, node, program, results
from harness.resident import failure, memfd, offer
from harness.stock import array_of, tensor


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
