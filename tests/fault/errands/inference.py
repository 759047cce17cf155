"""The errands of the inference protocol, and the models that they call."""

import json

import numpy as np
from fault.errands.visit import MEDIUM, errand, same
from fault.member import Refused
from harness import models
from harness.resident import failure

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
