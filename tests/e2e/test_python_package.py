"""The package builds from the repository and from its own sdist, and carries the protocol."""

import subprocess
import sys
import zipfile

import pytest
import tensord
from google.protobuf import descriptor_pb2
from harness.daemon import ROOT
from harness.mock import stock_messages


@pytest.mark.parametrize("flags", [["--wheel"], []], ids=["from the tree", "through an sdist"])
def test_the_wheel_is_pure_typed_and_complete(tmp_path, flags):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, *flags]
    subprocess.run([*command, ROOT / "client" / "python"], check=True)
    wheel = tmp_path / f"tensord-{tensord.__version__}-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert "tensord/py.typed" in archive.namelist()
        assert any(name.endswith("/LICENSE") for name in archive.namelist())
        files = descriptor_pb2.FileDescriptorSet.FromString(archive.read("tensord/compute.binpb"))
    messages = {message.name for message in files.file[0].message_type}
    assert messages == set(stock_messages().DESCRIPTOR.message_types_by_name)

    # The private pool leaves the protocol's names free in the default one.
    script = f"""
import sys
sys.path.insert(0, {str(wheel)!r})
import tensord.array_api
assert tensord.__file__.startswith(sys.path[0])
from google.protobuf import descriptor_pb2, descriptor_pool
other = descriptor_pb2.FileDescriptorProto(
    name="tensord/v1/compute.proto", package="tensord.v1", message_type=[{{"name": "Tensor"}}])
descriptor_pool.Default().AddSerializedFile(other.SerializeToString())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
