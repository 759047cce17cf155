#!/bin/sh
# Usage: seed.sh CMAKE FOLDER. Makes FOLDER anew, with small valid files of each format.
set -eu
cmake=$1 folder=$2
rm -rf "$folder"
mkdir "$folder"
cd "$folder"

# Usage: framed MAGIC ZEROS HEADER DATA. The zeros are the upper bytes of the header's length.
framed() { printf '%b%b%b%s%s' "$1" "\\0$(printf %o ${#3})" "$2" "$3" "$4"; }

framed '\0223NUMPY\01\0' '\0' "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }" abcdefgh >a.npy
framed '\0223NUMPY\02\0' '\0\0\0' "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1, 3)}" abcdefghijkl >b.npy
framed '\0223NUMPY\03\0' '\0\0\0' "{u'shape': (), 'descr': '|b1', 'fortran_order': True}" a >c.npy
framed '' '\0\0\0\0\0\0\0' '{"a":{"dtype":"BF16","shape":[1,2],"data_offsets":[0,4]}}' abcd >one.safetensors
framed '' '\0\0\0\0\0\0\0' '{"__metadata__":{},"a":{"dtype":"U8","shape":[],"data_offsets":[0,1]},
"b":{"dtype":"F64","shape":[1],"data_offsets":[1,9]}}' abcdefghi >two.safetensors
"$cmake" -E tar cf one.npz --format=zip a.npy
"$cmake" -E tar cf two.npz --format=zip b.npy c.npy
