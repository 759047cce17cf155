#!/bin/sh
# Usage: seed.sh CASE_TOOL FOLDER. Makes FOLDER anew, with drawn cases, valid and invalid.
set -eu
rm -rf "$2"
mkdir "$2"
cd "$2"
"$1" draw 1 100 30
rm ./*.py
