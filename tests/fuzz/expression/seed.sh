#!/bin/sh
# Usage: seed.sh none FOLDER. Makes FOLDER anew, with expressions that use every form.
set -eu
folder=$2
rm -rf "$folder"
mkdir "$folder"
cd "$folder"

printf '%s' 'sum(gelu(a * 1.5 + b), axis=(0, -1), keepdims=True)' >call
printf '%s' "cast(a, dtype=f16) <= max(b, axis=[k,], dtype='u8', x=None) != nan" >attributes
printf '%s' '-a[1:, ::-k, ..., 0][None:2] ** +b // (a % 3)' >subscripts
printf '%s' '0xffff_ffff_ffff_ffff // -7 % 0o17 - 2 ** 0b11 / 1_0.5e-3 > .5 // inf' >numbers
printf '(((a\n== b)))' >lines
