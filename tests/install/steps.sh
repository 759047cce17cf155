#!/usr/bin/env bash
# What fresh_root.sh does inside a root. The first argument names a function.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
[[ -d /kit/debs ]] || { echo "This changes the system, so only fresh_root.sh runs it." >&2 && exit 2; }
cd /tmp
unset NOTIFY_SOCKET # That is systemd-nspawn's own.
config=/etc/tensord/tensord.yaml

same() { [[ $1 == "$2" ]] || { printf 'got:      %s\nexpected: %s\n' "$1" "$2" >&2 && false; }; }
lacks() { for name; do same "$(ldconfig -p | grep "^\s*$name" || command -v "$name" || true)" ""; done; }
as() { setpriv --reuid "$1" --regid "$(id -g "$1")" --init-groups "${@:2}"; }
eventually() {
  for _ in {1..300}; do if "$@"; then return; else sleep 0.1; fi; done
  false
}

add() {
  local name wanted=()
  for name; do
    if [[ $name == *.deb ]]; then wanted+=(/kit/debs/"${name%.deb}"_*.deb); else wanted+=("$name"); fi
  done
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o Dpkg::Options::=--force-unsafe-io "${wanted[@]}" >/dev/null
}

# Starts a daemon as a user. It ends with the step's container.
serve() {
  exec 3< <(as "$@")
  read -r -t 60 -u 3 ready
  same "$ready" "ready grpc=127.0.0.1:7411 http=127.0.0.1:7412 devices=cpu"
}

use_tensorctl() {
  same "$("$@" run add 'f32:[1,2]' 0.5)" $'f32 [2]\n[1.5 2.5]'
  [[ $("$@" infer lookup 'ids=[[2]]') == *'[[[4. 5.]]]' ]]
}

use_http() {
  exec 4<>/dev/tcp/127.0.0.1/7412
  printf 'GET /v2/health/ready HTTP/1.0\r\n\r\n' >&4
  grep -q '^HTTP/1.. 200' <&4
}

serve_tarball() {
  top="/tmp/any folder/moved"
  as nobody mkdir "${top%/*}"
  as nobody tar -C "${top%/*}" -xf /kit/tensord-*.tar.gz
  mv "${top%/*}"/tensord-* "$top"
  cp -r /kit/models/* "$top/models"
  serve nobody "$top/bin/tensord" --config "$top/tensord.yaml"
}

tarball() {
  lacks libgrpc libmicrohttpd libuv
  serve_tarball
  ln -s "$top/bin/tensorctl" linked
  use_tensorctl as nobody ./linked
  use_http
}

client_alone() {
  lacks libuv libsleef libmicrohttpd
  [[ ! -e /usr/bin/tensord && $(</etc/passwd) != *tensord* ]]
  serve_tarball
  use_tensorctl tensorctl
}

server_alone() {
  lacks tensorctl libtensord libcudart
  same "$(as tensord tensord --config $config --check-config)" "ok tenants=0 tls=off"
  serve tensord tensord --config $config
  use_http
}

wheel() {
  lacks protoc gcc
  for source in /kit/*.whl 'git+file:///kit/tensord.git#subdirectory=client/python'; do
    [[ $source == git+* ]] && venv=/opt/from-git || venv=/opt/from-file
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q --no-compile --no-index --find-links /wheels "$source"
  done
}

main_job() {
  cp -r /kit/models/* /var/lib/tensord/models
  serve tensord tensord --config $config
  use_tensorctl as nobody tensorctl
  for venv in /opt/from-{file,git}; do as nobody "$venv/bin/python" /kit/job.py; done
}

c_programs() {
  serve tensord tensord --config $config
  # shellcheck disable=SC2046
  cc /kit/example/example.c $(pkg-config --cflags --libs tensord) -o example
  same "$(./example)" "8 10"
  cmake -S /kit/example -B out >/dev/null
  cmake --build out >/dev/null
  same "$(out/example)" "8 10"
  cmake -S /usr/share/tensord/plugin -B plugin >/dev/null
  cmake --build plugin >/dev/null
  tensord --plugin plugin/*.so --check-config
}

cuda_without_cuda() {
  serve tensord tensord --config $config
  [[ $(tensorctl status) == *'cannot load the CUDA module: libcudart.so'* ]]
}

show() { systemctl show --value -p "$1" tensord; }
is() { [[ $(show "$1") == "$2" ]]; }
has_kept() { same "$(tensorctl get kept)" $'i64 [2]\n[1 2]'; }

service_serves() {
  systemd-analyze verify --man=no tensord.service
  systemd-analyze security tensord.service | tail -n 1
  same "$(systemctl is-enabled tensord)" enabled
  sed -i 's/#- unix:/- unix:/' $config
  systemctl start tensord
  same "$(show StatusText)/$(stat -c %U "/proc/$(show MainPID)")" "Serving on cpu/tensord"
  same "$(show DevicePolicy)/$(show DeviceAllow)/$(show PrivateDevices)" auto//no
  same "$(grep -cE '^(Seccomp:.2|NoNewPrivs:.1|CapBnd:.0+)$' "/proc/$(show MainPID)/status")" 3
  [[ $(findmnt -N "$(show MainPID)" -no VFS-OPTIONS -T /etc) == ro,* ]]
  use_tensorctl tensorctl --no-retry
  use_http
  tensorctl put kept '[1,2]' --durable >/dev/null

  local socket=(--addr unix:/run/tensord/tensord.sock --no-retry)
  same "$(as nobody tensorctl "${socket[@]}" status &>/dev/null || echo refused)" refused
  useradd --groups tensord member
  as member tensorctl "${socket[@]}" bench add --shape 1024x1024 --shared-memory --duration 2s >/dev/null &
  eventually grep -q /memfd: "/proc/$(show MainPID)/maps"
  wait $!
}

service_reloads() {
  local pid
  pid=$(show MainPID)
  systemctl reload tensord
  eventually sh -c 'journalctl -u tensord | grep -q "reloaded the settings"'
  echo 'memroy: 1G' >>$config
  same "$(systemctl reload tensord 2>/dev/null || echo refused)" refused
  sed -i '$d' $config
  same "$(show ActiveState) $(show MainPID)" "active $pid"
}

# With a made-up GPU, and a watchdog that is soon out of patience.
service_recovers() {
  local pid puppet=/var/cache/tensord
  mkdir /etc/systemd/system/tensord.service.d
  printf '[Service]\nWatchdogSec=3\nLimitCORE=0\nEnvironment=%s\n' \
    "TENSORD_CUDA_MODULE=/kit/libpuppet_gpu.so PUPPET_GPU_DIR=$puppet" >/etc/systemd/system/tensord.service.d/test.conf
  systemctl daemon-reload
  systemctl restart tensord
  pid=$(show MainPID)
  touch $puppet/fault-once
  tensorctl --no-retry run relu 'f32:[1]' --device cuda:0 &>/dev/null || true
  eventually sh -c 'journalctl -u tensord | grep -q "serves again"'
  sleep 5
  same "$(show SubState) $(show MainPID) $(show NRestarts) $(show WatchdogUSec)" "running $pid 0 3s"

  kill -STOP "$pid"
  eventually is Result watchdog
  kill -CONT "$pid" 2>/dev/null || true
  eventually is NRestarts 1
  eventually is ActiveState active
  has_kept
  rm -r /etc/systemd/system/tensord.service.d
}

service_comes_and_goes() {
  local pid
  pid=$(show MainPID)
  dpkg -i /kit/debs/tensord_*.deb >/dev/null
  [[ $(show MainPID) != "$pid" && -S /run/tensord/tensord.sock ]]
  has_kept

  systemctl disable -q --now tensord
  dpkg -i /kit/debs/tensord_*.deb >/dev/null
  same "$(show UnitFileState) $(show ActiveState)" "disabled inactive"
  systemctl enable -q --now tensord

  dpkg --purge tensord-cuda &>/dev/null
  same "$(show ExecStartPre)" ""
  dpkg --remove tensord >/dev/null
  [[ -f $config && $(show ActiveState) == inactive ]]
  [[ $(dpkg --purge tensord) == *'/var/lib/tensord is kept'* ]]
  same "$(find /etc /var/cache -name '*tensord*' -not -path '*/apt/*')" ""

  dpkg -i /kit/debs/tensord_*.deb >/dev/null
  same "$(show UnitFileState) $(show ActiveState)" "enabled active"
  has_kept
  use_tensorctl tensorctl
}

service() {
  exec &>/service.log
  trap 'journalctl -u tensord -n 30 --no-pager' EXIT
  service_serves
  service_reloads
  service_recovers
  service_comes_and_goes
  trap - EXIT
  echo "the service passed"
}

"$@"
