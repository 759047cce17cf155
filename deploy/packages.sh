# Installs Debian or Ubuntu packages. Sourced by deploy/quickstart.sh and tests/run.sh.
# shellcheck shell=bash

# What the daemon, tensorctl and libtensord need to build. CUDA is optional, and never installed.
# shellcheck disable=SC2034
BUILD_PACKAGES=(
  build-essential cmake file pkg-config
  libgrpc-dev libprotobuf-c-dev protobuf-c-compiler protobuf-compiler
  libuv1-dev libsleef-dev libjansson-dev libzip-dev libssl-dev libyaml-dev
  libmicrohttpd-dev libncurses-dev zlib1g-dev
)

# Installs those of the named packages that are missing, and so needs sudo only then.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. The build needs: $*" >&2
    return 0
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}
