#!/bin/sh
# Usage: seed.sh PROTOC FOLDER. Makes FOLDER anew, with one encoded CallRequest for each line below.
set -eu
protoc=$1 folder=$2 count=0
rm -rf "$folder"
mkdir "$folder"
while read -r request; do
  count=$((count + 1))
  printf '%s' "$request" | "$protoc" -I"$(dirname "$0")/../../../proto" \
    --encode=tensord.v1.CallRequest tensord/v1/compute.proto >"$folder/$count"
done <<'END'
op: "add" inputs { tensor { dtype: "f32" shape: [2, 1] data: "abcdefgh" } } inputs { tensor { dtype: "i8" shape: 3 data: "xyz" } }
op: "div" inputs { tensor { dtype: "u8" shape: 2 values: [1, 2] } } inputs { scalar { int_value: 3 } } require: "exact"
op: "sum" inputs { tensor { dtype: "bf16" shape: [4, 5, 6] } } attrs { key: "axis" value { list_value { items { int_value: -1 } items { uint_value: 0 } } } } attrs { key: "keepdims" value { bool_value: true } } dry_run: true
op: "argmax" inputs { tensor { dtype: "u64" shape: [1, 2] uint_values: [7, 8] } } inputs { tensor { dtype: "i64" int_values: -1 } } as_values: true
op: "cast" inputs { scalar { float_value: 0.5 } } attrs { key: "dtype" value { string_value: "f16" } } device: "cpu"
op: "fused_scale_add" inputs { tensor { dtype: "f64" shape: [1000000, 1] } } inputs { scalar { bool_value: true } } attrs { key: "alpha" value { float_value: 2 } } dry_run: true
END
