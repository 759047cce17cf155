"""Makes model folders, serves them, and calls them with stock grpcio and NumPy arrays."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.daemon import Daemon
from harness.stock import Client, generate_messages

SERVICE = "/inference.GRPCInferenceService/"
pb = generate_messages("inference/v2/inference.proto")

DTYPES = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}


def make_model(nodes, inputs, outputs, weights=None, opset=18):
    """Inputs and outputs are {name: (dtype, shape)}, where a str in a shape is a free size."""

    def ports(described):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in described.items()
        ]

    arrays = [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", ports(inputs), ports(outputs), arrays)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def one_op_model(op="Identity", dtype="float32", shape=("n",)):
    """y = op(x)."""
    node = helper.make_node(op, ["x"], ["y"])
    return make_model([node], {"x": (dtype, shape)}, {"y": (dtype, shape)})


def lookup_model(table):
    """rows = table[ids], for ids of [batch, length]. An id outside the table fails the request."""
    node = helper.make_node("Gather", ["table", "ids"], ["rows"])
    rows = (table.dtype, ("batch", "length", *table.shape[1:]))
    return make_model(
        [node], {"ids": ("i8", ("batch", "length"))}, {"rows": rows}, {"table": table}
    )


def save_model(root, name, model, version=1, config=None):
    """Writes a ModelProto, or bytes, as ROOT/NAME/VERSION/model.onnx. Gives the model's folder."""
    folder = Path(root) / name
    (folder / str(version)).mkdir(parents=True, exist_ok=True)
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    (folder / str(version) / "model.onnx").write_bytes(data)
    if config is not None:
        (folder / "config.pbtxt").write_text(config)
    return folder


def serve_models(root, *flags, **options):
    """A Daemon, on the CPU unless the flags name a device."""
    device = () if "--device" in flags else ("--device", "cpu")
    return Daemon("--models", root, "--http", "127.0.0.1:0", *device, *flags, **options)


def infer_request(model, inputs, outputs=(), **fields):
    arrays = {name: np.asarray(x) for name, x in inputs.items()}
    return pb.ModelInferRequest(
        model_name=model,
        inputs=[
            {"name": name, "datatype": DATATYPES[x.dtype], "shape": x.shape}
            for name, x in arrays.items()
        ],
        raw_input_contents=[x.tobytes() for x in arrays.values()],
        outputs=[{"name": name} for name in outputs],
        **fields,
    )


def arrays_of(response):
    return {
        output.name: np.frombuffer(data, DTYPES[output.datatype]).reshape(tuple(output.shape))
        for output, data in zip(response.outputs, response.raw_output_contents, strict=True)
    }


class ModelClient(Client):
    """One connection of its own. A failure raises grpc.RpcError."""

    def __init__(self, address, token=None):
        super().__init__(address)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def stub(self, method):
        return self.channel.unary_unary(
            SERVICE + method,
            request_serializer=lambda message: message.SerializeToString(),
            response_deserializer=getattr(pb, method + "Response").FromString,
        )

    def ask(self, method, request=None, **fields):
        """As in ask("ModelMetadata", name="m")."""
        if request is None:
            request = getattr(pb, method + "Request")(**fields)
        return self.stub(method)(request, timeout=120, metadata=self.metadata)

    def infer(self, model, inputs, outputs=(), **fields):
        """Takes and gives {name: array}."""
        return arrays_of(self.ask("ModelInfer", infer_request(model, inputs, outputs, **fields)))

    def start_infer(self, model, inputs, outputs=(), timeout=120, **fields):
        """A future, whose result arrays_of() takes."""
        request = infer_request(model, inputs, outputs, **fields)
        return self.stub("ModelInfer").future(request, timeout=timeout, metadata=self.metadata)

    def load(self, model):
        self.ask("RepositoryModelLoad", model_name=model)

    def unload(self, model):
        self.ask("RepositoryModelUnload", model_name=model)

    def index(self):
        """{(name, version): entry}, where an entry has a state and a reason."""
        return {(m.name, m.version): m for m in self.ask("RepositoryIndex").models}
