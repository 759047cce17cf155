#!/bin/sh
# Usage: seed.sh PYTHON FOLDER. Makes FOLDER anew, with each model of seeds.txt in four lengths.
set -eu
python=$1 folder=$2
rm -rf "$folder"
mkdir "$folder"
"$python" - "$(dirname "$0")/seeds.txt" "$folder" <<'END'
import pathlib, sys, onnx.parser

for i, text in enumerate(pathlib.Path(sys.argv[1]).read_text().split("\n\n")):
    model = onnx.parser.parse_model('<opset_import: ["": 24]>' + text)
    for more in range(4):
        model.doc_string = "." * more
        pathlib.Path(sys.argv[2], f"{i}-{more}").write_bytes(model.SerializeToString())
END
