#!/usr/bin/env bash
# Runs one job on every worker of a Cloud TPU that exists already. Run it again after a preemption to go on.
#
#   launch/tpu_pod.sh --tpu=NAME --zone=ZONE [OPTIONS] -- --config=canonpose:paper --workdir=gs://BUCKET/RUN [FLAGS ...]
#
#   --project=ID   by default gcloud's own
#   --install      first install this checkout's last commit on the workers, whose Python must be 3.11 or newer
#   --stop         instead of starting a job, tell the running one to save and exit
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

tpu='' zone='' install=false stop=false
where=(--worker=all)
while (($#)); do
  case $1 in
    --tpu=*) tpu=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --project=*) where+=("$1") ;;
    --install) install=true ;;
    --stop) stop=true ;;
    --) shift && break ;;
    *) common_option "$1" ;;
  esac
  shift
done
[[ $tpu =~ ^[a-z][a-z0-9-]*$ && $zone ]] || fail "Give the TPU's name and zone, as in --tpu=my-pod --zone=us-east5-b."
(($#)) || $install || $stop || fail "Give hpejax's flags after --; see --help."
where+=("--zone=$zone")

on_workers() {
  run gcloud compute tpus tpu-vm ssh "$tpu" "${where[@]}" "--command=$1"
}

if $stop; then
  on_workers "pkill -TERM --pidfile .hpejax.pid --full hpejax"
  exit
fi
if $install; then
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  run git -C "$(dirname "$0")/.." archive "--output=$scratch/hpejax.tar.gz" --prefix=hpejax/ HEAD
  run gcloud compute tpus tpu-vm scp "$scratch/hpejax.tar.gz" "$tpu:" "${where[@]}"
  on_workers "$(quoted "$python" -m pip install 'jax[tpu]' './hpejax.tar.gz[datasets,evaluation,gcs,hub,tensorboard,video]')"
fi
if (($#)); then
  on_workers "echo \$\$ >.hpejax.pid && exec $(quoted "$python" -m "hpejax.$module" --detect_cluster "$@")"
fi
