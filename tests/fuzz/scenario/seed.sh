#!/bin/sh
# Usage: seed.sh EXAMPLES FOLDER. Makes FOLDER anew, with the examples and the forms that they lack.
set -eu
rm -rf "$2"
mkdir "$2"
cp "$1"/*.yaml "$2"
cd "$2"

printf 'mix:\n- &a {op: sum, attributes: {axis: [0], dtype: f64}}\n- {<<: [*a], name: !!str b}\n' >aliases
printf 'mix: [{op: add}]\nsweep: {shape: [[2, 3], 1x4..9x4]}\nthresholds: [error_rate < 1%%]' >sweep
printf 'mix: [{op: scale}]\nconcurrency: 2\nstages: [{ramp: 1m, concurrency: 9}, {hold: 1}]' >stages
printf 'tenants: [{name: a, token_file: t}]\r\nmix:\r\n- program: |\r\n    a[1:] * 2\r\n' |
  iconv -t UTF-16 >windows
