"""Another server of the Open Inference Protocol, with none of the calls of tensord itself."""

import grpc
import numpy as np

from harness.mock import Mock
from harness.models import DATATYPES, DTYPES, SERVICE, pb

TYPED_FIELDS = {"b": "bool", "i": "int", "u": "uint", "i8": "int64", "u8": "uint64"}
TYPED_FIELDS |= {"f4": "fp32", "f8": "fp64"}


def ports(described):
    return [{"name": name, "datatype": t, "shape": shape} for name, (t, shape) in described.items()]


class ModelMock(Mock):
    """Serves the model "m". Its inputs and outputs are {name: (datatype, shape)}, and compute takes
    and gives {name: array}, or gives a whole response. With no outputs it echoes its inputs."""

    def __init__(self, inputs, outputs=None, compute=dict, typed=False):
        self.metadata = pb.ModelMetadataResponse(
            name="m", inputs=ports(inputs), outputs=ports(outputs or inputs)
        )
        self.compute, self.typed = compute, typed
        self.methods, self.requests, self.inputs = set(), [], []
        super().__init__()

    def service(self, details):
        method = details.method.removeprefix(SERVICE)
        self.methods.add(method)
        answer = {"ModelMetadata": self._describe, "ModelInfer": self._infer}.get(method)
        return answer and grpc.unary_unary_rpc_method_handler(
            answer, getattr(pb, method + "Request").FromString, lambda m: m.SerializeToString()
        )

    def _describe(self, request, context):
        if request.name != "m":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such model here")
        return self.metadata

    def _infer(self, request, _context):
        inputs = {
            each.name: np.frombuffer(data, DTYPES[each.datatype]).reshape(tuple(each.shape))
            for each, data in zip(request.inputs, request.raw_input_contents, strict=True)
        }
        self.requests.append(request)
        self.inputs.append(inputs)
        outputs = self.compute(inputs)
        if not isinstance(outputs, dict):
            return outputs
        response = pb.ModelInferResponse(model_name="m", model_version="7")
        for name in [each.name for each in request.outputs] or outputs:
            x = outputs[name]
            output = response.outputs.add(name=name, datatype=DATATYPES[x.dtype], shape=x.shape)
            if self.typed:
                field = TYPED_FIELDS.get(x.dtype.str[1:]) or TYPED_FIELDS[x.dtype.kind]
                getattr(output.contents, f"{field}_contents").extend(x.ravel().tolist())
            else:
                response.raw_output_contents.append(x.tobytes())
        return response
