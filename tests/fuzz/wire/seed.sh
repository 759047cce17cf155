#!/bin/sh
# Usage: seed.sh PROTOC FOLDER. Makes FOLDER anew, with one input for each line below: the digit that
# picks a method, and its encoded request.
set -eu
protoc=$1 folder=$2 count=0
rm -rf "$folder"
mkdir "$folder"
while read -r digit method request; do
  count=$((count + 1))
  printf '%s' "$digit" >"$folder/$count"
  printf '%s' "$request" | "$protoc" -I"$(dirname "$0")/../../../proto" \
    --encode="tensord.v1.${method}Request" tensord/v1/compute.proto >>"$folder/$count"
done <<'END'
0 Call op: "add" inputs { tensor { dtype: "f32" shape: [2, 1] data: "abcdefgh" } } inputs { tensor { dtype: "i8" shape: 3 data: "xyz" } }
0 Call op: "div" inputs { tensor { dtype: "u8" shape: 2 values: [1, 2] } } inputs { scalar { int_value: 3 } } require: "exact"
0 Call op: "sum" inputs { tensor { dtype: "bf16" shape: [4, 5, 6] } } attrs { key: "axis" value { list_value { items { int_value: -1 } items { uint_value: 0 } } } } attrs { key: "keepdims" value { bool_value: true } } dry_run: true
0 Call op: "argmax" inputs { tensor { dtype: "u64" shape: [1, 2] uint_values: [7, 8] } } inputs { tensor { dtype: "i64" int_values: -1 } } as_values: true
0 Call op: "cast" inputs { scalar { float_value: 0.5 } } attrs { key: "dtype" value { string_value: "f16" } } device: "cpu"
0 Call op: "fused_scale_add" inputs { tensor { dtype: "f64" shape: [1000000, 1] } } inputs { scalar { bool_value: true } } attrs { key: "alpha" value { float_value: 2 } } dry_run: true
0 Call op: "pow" inputs { resident { name: "w" } } inputs { tensor { dtype: "i8" shape: 3 shared { region: 1 offset: 64 length: 3 } } } keep { handle: 2 }
1 Run inputs { resident { handle: 1 } } inputs { scalar { float_value: 1.5 } } nodes { op: "mul" inputs: [0, 1] } nodes { op: "gelu" inputs: 2 } nodes { op: "sum" inputs: 3 attrs { key: "axis" value { int_value: 1 } } } outputs { value: 4 } outputs { value: 2 keep { handle: 2 name: "v" } } free: [1, 5]
1 Run inputs { tensor { dtype: "u8" shape: [4, 6] shared { region: 1 length: 24 } } } nodes { op: "slice" inputs: 0 attrs { key: "step" value { int_value: -2 } } attrs { key: "start" value { int_value: 3 } } } nodes { op: "permute_dims" inputs: 1 } nodes { op: "reshape" inputs: 2 attrs { key: "shape" value { list_value { items { int_value: 3 } items { int_value: -1 } } } } } outputs { value: 3 into { region: 1 offset: 64 length: 12 } } outputs { value: 0 } unfused: true
2 Stream id: 7 run { inputs { tensor { dtype: "i32" shape: [2, 1] } } inputs { resident { name: "w" } } nodes { op: "less" inputs: [0, 1] } nodes { op: "where" inputs: [2, 0, 1] } nodes { op: "broadcast_to" inputs: 3 attrs { key: "shape" value { list_value { items { int_value: 5 } items { int_value: 2 } items { int_value: 3 } } } } } nodes { op: "mean" inputs: 4 } outputs { value: 5 } dry_run: true require: "deterministic" }
END
