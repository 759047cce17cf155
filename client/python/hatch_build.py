"""Compiles the protocol to a descriptor set when the package is built.

Generated modules would tie the package to the protobuf runtimes that match one protoc. A descriptor
set is plain data that every runtime reads.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from grpc_tools import protoc  # type: ignore[import-untyped]
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROTOS = ("tensord/v1/compute.proto", "inference/v2/inference.proto")
DESCRIPTORS = "tensord/compute.binpb"


class ProtocolHook(BuildHookInterface[Any]):
    """Adds the files that come from outside this folder: the protocol and the licence."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Runs before each sdist, wheel or editable wheel is put together."""
        root = Path(self.root)
        # An sdist carries its own copies, laid out as in the repository.
        top = root if (root / "proto" / PROTOS[0]).exists() else root.resolve().parents[1]
        self._scratch = tempfile.mkdtemp()
        if self.target_name == "sdist":
            for name in (*(f"proto/{each}" for each in PROTOS), "LICENSE"):
                build_data["force_include"][str(top / name)] = name
            return

        build_data["extra_metadata"][str(top / "LICENSE")] = "LICENSE"
        if version == "editable":
            output = root / "src" / DESCRIPTORS
        else:
            output = Path(self._scratch) / "descriptors"
            build_data["force_include"][str(output)] = DESCRIPTORS
        if protoc.main(["protoc", f"-I{top / 'proto'}", f"--descriptor_set_out={output}", *PROTOS]):
            raise RuntimeError(f"cannot compile the protocols in {top / 'proto'}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        """Runs once the archive is written."""
        shutil.rmtree(self._scratch)
