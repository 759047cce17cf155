"""The errands of metrics, health and reflection."""

from fault.errands.visit import CODES, errand
from fault.member import COMPUTE, Refused
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2


@errand("/metrics")
def scrape(visit):
    page = visit.attempt(lambda: visit.member.fetch("/metrics"))
    assert "tensord_" in page and page.endswith("\n")


@errand("/v2/health/live", "/v2/health/ready")
def health_over_http(visit):
    for state in ("live", "ready"):
        visit.attempt(lambda state=state: visit.member.fetch(f"/v2/health/{state}"))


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
