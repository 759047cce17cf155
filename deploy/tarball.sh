#!/usr/bin/env bash
# Packs a finished build, and the libraries that it needs, to run from any folder with no root.
#
#   deploy/tarball.sh [BUILD [FOLDER]]
#
# FOLDER (BUILD, which is build) gets tensord-VERSION-linux-ARCH.tar.gz. It needs patchelf, and takes
# the libraries' licences from dpkg.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${1:-$root/build}
output=${2:-$build}
source "$root/deploy/libraries.sh"
for tool in patchelf dpkg-query; do
  command -v $tool >/dev/null || { echo "$0 needs $tool" >&2 && exit 1; }
done

version=$("$build/bin/tensord" --version)
name=${version/ /-}-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
top=$stage/$name
umask 022
cmake --install "$build" --prefix "$top" --strip >/dev/null
library=$(find "$top" -name 'libtensord.so.*' -type f)
bundled=${library%/*}/tensord/bundled
licences=$top/share/doc/tensord/licences
mkdir -p "$bundled" "$licences" "$top/models" "$output"

# The daemon opens libmicrohttpd only for --http, so ldd does not list it.
http=$(pkg-config --variable=libdir libmicrohttpd)/libmicrohttpd.so.12
mapfile -t own < <(find "$top/bin" "${library%/*}" -type f \( -path "$top/bin/*" -o -name '*.so*' \))
listing=$(needed_libraries "${own[@]}" "$http" | grep -v '/libtensord\.so')
mapfile -t needed < <(sort -u <<<"$listing"$'\n'"$http")
cp -L -t "$bundled" "${needed[@]}"

# Each file finds the bundle from where it lies, so no variable and no wrapper is needed.
for file in "${own[@]}" "$bundled"/*; do
  path=\$ORIGIN/$(realpath --relative-to "${file%/*}" "$bundled")
  [[ $file != "$top"/bin/* ]] || path+=:\$ORIGIN/$(realpath --relative-to "$top/bin" "${library%/*}")
  [[ $file != */libtensord_cuda.so ]] || path+=:/usr/local/cuda/lib64
  patchelf --set-rpath "$path" "$file"
done

# dpkg may know a file under /lib or under /usr/lib.
mapfile -t patterns < <(realpath "${needed[@]}" | sed 's|^/usr||; s|^|*|')
listing=$(dpkg-query -S "${patterns[@]}")
mapfile -t packages < <(cut -d ' ' -f 1 <<<"$listing" | sed 's/:$//' | sort -u)
for package in "${packages[@]}"; do
  cp -L "/usr/share/doc/${package%:*}/copyright" "$licences/${package%:*}"
done
cp -rL /usr/share/common-licenses "$licences"
cp "$root/LICENSE" "$top"
sed -E 's#/var/lib/tensord/|/var/cache/tensord/|/run/tensord/##' "$root/deploy/tensord.yaml" >"$top/tensord.yaml"

newest() { grep -oE "\b$1_[0-9.]+" <<<"$versions" | sort -uV | tail -n 1; }
versions=$(objdump -p "${own[@]}" "$bundled"/*)
glibc=$(newest GLIBC)
needs="glibc ${glibc#*_} or later, and a libstdc++ with $(newest GLIBCXX)"
# shellcheck source=/dev/null
cat >"$top/README" <<END
$version, for Linux on $(uname -m). It runs from any folder:

  bin/tensord --config tensord.yaml

It needs $needs.
The manual is in share/doc/tensord; start with install.md.

${bundled#"$top"/} has libraries of $(source /etc/os-release && echo "$PRETTY_NAME"), changed only
in their search path. You may replace them. Their licences are in ${licences#"$top"/}.
Their sources are these packages, which \`apt-get source\` fetches:

$(dpkg-query -W -f '  ${source:Package}=${source:Version}\n' "${packages[@]}" | sort -u)
END

tar -C "$stage" --owner=0 --group=0 --sort=name -czf "$output/$name.tar.gz" "$name"
echo "$output/$name.tar.gz needs $needs"
