"""Every kind of request, with each allocation, device call and disk call failing in turn."""

import re
import subprocess

import pytest
from fault.errands import ERRANDS
from fault.errands.inference import save_models
from fault.errands.standard import reflect
from fault.member import charges
from fault.sweep import FAULTY, MODULE, FaultyDaemon, Sweep, needs_standin, with_names
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from harness.daemon import TENSORD
from harness.marks import plain_build_only


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    save_models(folder / "models", MODULE.exists())
    with FaultyDaemon(folder, "--models", folder / "models", gpu=MODULE.exists()) as daemon:
        with daemon.member("root") as admin:
            daemon.idle = charges(admin.status())
        yield daemon


def sweep_errand(daemon, name, device, plans):
    errand = ERRANDS[name]
    with daemon.member("root" if errand.admin else "ann") as member, daemon.member("root") as admin:
        sweep = Sweep(daemon, member, admin, daemon.idle)
        for kind, cold, lasting in plans:
            sweep.run(errand, device, kind, cold=cold, lasting=lasting)
    print(f"{name} on {device}: {sweep.struck.total()} faults, {sweep.refused} errors")
    assert sweep.refused, with_names(f"nothing came of {sweep.struck}")
    assert set(errand.paths) <= sweep.covered


# Each is a kind of fault, whether the request is cold, and whether all later calls fail too.
HOST = [("memory", False, False), ("memory", True, False), ("memory", True, True)]
DISK = [("disk", True, False), ("disk", True, True), ("short", True, False)]
DEVICE = [("device-memory", True, False), ("device-error", False, False)]


@pytest.mark.parametrize("name", ERRANDS)
def test_on_the_cpu(faulty, name):
    sweep_errand(faulty, name, "cpu", HOST + DISK)


@needs_standin
@pytest.mark.parametrize("name", [name for name, errand in ERRANDS.items() if errand.gpu])
def test_on_a_gpu(faulty, name):
    sweep_errand(faulty, name, "cuda:0", HOST + DISK + DEVICE)


def symbols(program):
    return subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout


@plain_build_only
def test_every_call_that_could_fail_is_wrapped():
    risky = r"alloc|memalign|dup$|printf$|getline|memstream|map|open|creat|read|write|sync|rename"
    risky += r"|link|^mk|truncate|scandir|realpath"
    # These take no memory that the daemon keeps, and store nothing on a disk.
    harmless = r"^(f|sn|vsn)?printf$|^f(read|write)$|^read(link|dir)$|^dlopen$|^malloc_trim$"
    harmless += r"|^pthread_(?!create)|^(mem|event)fd|^_"
    of_libc = re.findall(r" U (\w+)@GLIBC", symbols(TENSORD))
    wrapped = re.findall(r" __wrap_(\w+)", symbols(FAULTY))
    missing = {n for n in of_libc if re.search(risky, n) and not re.search(harmless, n)}
    assert "malloc" in wrapped and not missing - set(wrapped)


def test_every_rpc_has_an_errand(faulty):
    served = set()
    with faulty.member("ann") as member:
        for service in reflect(member, list_services="").list_services_response.service:
            answer = reflect(member, file_containing_symbol=service.name)
            file = FileDescriptorProto.FromString(
                answer.file_descriptor_response.file_descriptor_proto[0]
            )
            for each in file.service:
                served |= {f"/{file.package}.{each.name}/{method.name}" for method in each.method}
    assert "/tensord.v1.Compute/Call" in served
    assert not served - {path for errand in ERRANDS.values() for path in errand.paths}
