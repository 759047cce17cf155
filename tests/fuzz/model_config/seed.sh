#!/bin/sh
# Usage: seed.sh CMAKE FOLDER. Makes FOLDER anew, with configs that use every setting.
set -eu
rm -rf "$2"
mkdir "$2"
cd "$2"

cat >ports <<'END'
name: "a\x62\143\u00e9" 'c' platform: "onnxruntime_onnx" max_batch_size: 0x8 # A comment.
input [{name: "x", data_type: TYPE_INT64, dims: [-1, 2], reshape {shape: [2, -1]} optional: true}]
output <name: "y"; dims: 1 dims: 2 label_filename: "a/labels.txt" is_shape_tensor: false>
END
cat >serving <<'END'
max_batch_size: 4 default_model_filename: "a.onnx"
dynamic_batching {max_queue_delay_microseconds: 100 preferred_batch_size: [2, 4]}
version_policy: {specific: {versions: [1, 3]}}
instance_group [{kind: KIND_GPU gpus: [0, 1] count: 2}, {kind: KIND_CPU}]
parameters {key: "precision" value {string_value: "f16"}}
END
cat >others <<'END'
version_policy {latest {num_versions: 2}} model_transaction_policy {decoupled: False}
optimization {a {parameters {key: "precision_mode" value: "FP32"}}} model_warmup [{}]
END
printf '\357\273\277version_policy {all {}}\r\nsequence_batching {}\r' >saved
