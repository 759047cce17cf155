"""A model for Triton's Python backend: the model.onnx beside it, run by ONNX Runtime."""

import json
import os
from pathlib import Path

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        config = json.loads(arguments["model_config"])
        options = onnxruntime.SessionOptions()
        cores = len(os.sched_getaffinity(0))
        options.intra_op_num_threads = max(cores // config["instance_group"][0]["count"], 1)
        # Between runs, spinning threads would take the cores from Triton's own.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(Path(__file__).with_name("model.onnx"), options)
        self.inputs = [port["name"] for port in config["input"]]
        self.output = config["output"][0]["name"]

    def execute(self, requests):
        """The requests of a batch run as one."""
        feed = {}
        for name in self.inputs:
            parts = [triton.get_input_tensor_by_name(r, name).as_numpy() for r in requests]
            feed[name] = np.concatenate(parts) if len(parts) > 1 else parts[0]
        (result,) = self.session.run([self.output], feed)
        responses, start = [], 0
        for part in parts:
            rows = triton.Tensor(self.output, result[start : start + len(part)])
            responses.append(triton.InferenceResponse([rows]))
            start += len(part)
        return responses
