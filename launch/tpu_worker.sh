#!/usr/bin/env bash
# What tpu_pod.sh runs on each worker:  tpu_worker.sh start ID COMMAND ...  |  stop  |  install PYTHON PACKAGE ...
#
# gcloud sends a command again whenever ssh ends with 255, as after a dropped connection. So the job is detached, a
# second try with the same ID only follows it, and no status is 255.
set -euo pipefail
state=$HOME/.hpejax
mkdir -p "$state"
export PATH=$state/venv/bin:$PATH # Where install puts a Python, if it is not given one.

is_running() {
  ! flock --nonblock --shared "$state/running" true
}

case $1 in
  start)
    job=$state/$2
    shift 2
    if [[ ! -d $job ]]; then
      exec 9>"$state/running"
      if ! flock --wait 2 9; then
        echo "error: a job is running on this worker already. Stop it with --stop." >&2
        exit 1
      fi
      mkdir "$job"
      touch "$job/log"
      # It inherits the lock, which the system frees however the job ends.
      # shellcheck disable=SC2016  # The inner shell expands these.
      setsid bash -c '"${@:2}" & echo $! >"$1/pid"; wait $!; echo $? >"$0/status"' "$job" "$state" "$@" \
        </dev/null >"$job/log" 2>&1 &
      echo $! >"$job/shell"
      exec 9>&-
    fi
    tail --lines=+1 --follow --sleep-interval=0.2 "$job/log" --pid="$(<"$job/shell")" &
    while is_running && [[ ! -s $job/status ]]; do sleep 0.2; done
    sleep 0.5 # For its last lines.
    kill $! 2>/dev/null || true
    status=$(cat "$job/status" 2>/dev/null || echo 1)
    exit $((status == 255 ? 1 : status))
    ;;
  stop)
    if is_running; then kill -TERM "$(<"$state/pid")"; else echo "No job is running on this worker."; fi
    ;;
  install)
    python=${2:-$state/venv/bin/python}
    # The TPU images have Python 3.10, which is too old. uv fetches a newer one.
    if [[ ! $2 && ! -x $python ]]; then
      python3 -m pip install --quiet --upgrade --target "$state/uv" uv
      "$state/uv/bin/uv" venv --seed --python 3.12 "$state/venv"
    fi
    shift 2
    "$python" -m pip install "$@"
    ;;
esac
