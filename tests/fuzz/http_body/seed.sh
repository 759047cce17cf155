#!/bin/sh
# Usage: seed.sh UNUSED FOLDER. Makes FOLDER anew, with one input for each line below.
set -eu
rm -rf "$2"
mkdir "$2"
split -l 1 - "$2/" <<'END'
{"id": "é\u00e9\ud83d\ude00\n", "inputs": [{"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [[0.1, -2e-3], [NaN, "-Infinity"]]}]}
{"inputs": [{"data": [18446744073709551615, 1.0e1], "datatype": "UINT64", "name": "a", "shape": [2]}, {"name": "b", "datatype": "BOOL", "shape": [], "data": true}]}
{"inputs": [{"name": "x", "datatype": "FP64", "shape": [3], "data": [5e-324, 1.7976931348623157e308, 0.1000000000000000055511151231257827]}], "other": [{"a": null}, "b", false]}
{"inputs": [{"name": "x", "datatype": "FP16", "shape": [1], "data": [1.00048828125]}, {"name": "e", "datatype": "INT8", "shape": [2, 0], "data": [[], []]}], "outputs": [{"name": "y", "parameters": {"classification": 2, "binary_data": false}}]}
{"parameters": {"timeout": 5, "binary_data_output": true, "sequence_id": ""}, "inputs": [{"name": "x", "datatype": "BF16", "shape": [2], "parameters": {"binary_data_size": 4}}]}|abc
END
