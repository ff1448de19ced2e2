#!/usr/bin/env bash
# Runs one job as several processes on this machine.
#
#   launch/local.sh [OPTIONS] -- --config=configs/canonpose.py [FLAGS ...]
#
#   --processes=N  2 by default
#   --devices=N    of each process; 1 by default
#   --gpu          the devices are GPUs; otherwise they are parts of the CPU
#   --port=N       on 127.0.0.1; by default a free one
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

processes=2 devices=1 gpu=false port=
while (($#)); do
  case $1 in
    --processes=*) processes=${1#*=} ;;
    --devices=*) devices=${1#*=} ;;
    --gpu) gpu=true ;;
    --port=*) port=${1#*=} ;;
    --) shift && break ;;
    *) common_option "$1" ;;
  esac
  shift
done
(($#)) || fail "Give hpejax's flags after --; see --help."
port=${port:-$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')}
require_count --processes "$processes"
require_count --devices "$devices"
require_count --port "$port"

children=()
trap 'kill -TERM "${children[@]}" 2>/dev/null || true' HUP INT TERM
for ((id = 0; id < processes; id++)); do
  if $gpu; then
    own=$(seq -s, $((id * devices)) $((id * devices + devices - 1)))
    command=(env "JAX_LOCAL_DEVICE_IDS=$own")
  else
    command=(env JAX_PLATFORMS=cpu "JAX_NUM_CPU_DEVICES=$devices")
  fi
  command+=("$python" -m "hpejax.$module" "--coordinator=127.0.0.1:$port" "--processes=$processes" "--process_id=$id" "$@")
  if $dry_run; then
    quoted "${command[@]}"
  else
    set -m # A group of its own, so that Ctrl-C reaches it once, through the trap. A second signal would not save.
    "${command[@]}" </dev/null &
    set +m
    children+=($!)
  fi
done
if $dry_run; then exit; fi

status=0
for child in "${children[@]}"; do
  while true; do # A signal ends `wait` early, while the child is still saving.
    wait "$child" && code=0 || code=$?
    kill -0 "$child" 2>/dev/null || break
  done
  ((status)) || status=$code
done
exit "$status"
