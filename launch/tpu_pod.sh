#!/usr/bin/env bash
# Runs one job on every worker of a Cloud TPU that exists already, and shows its output. The job outlives this script.
# A preempted TPU is gone: create it again, then give the same command with --install, and the run resumes.
#
#   launch/tpu_pod.sh --tpu=NAME --zone=ZONE [OPTIONS] -- --config=canonpose:paper --workdir=gs://BUCKET/RUN [FLAGS ...]
#
#   --project=ID   by default gcloud's own
#   --gcloud=FLAG  passed on, as in --gcloud=--internal-ip; may be repeated
#   --install      first install this checkout's last commit on the workers; without --python, in a Python of its own
#   --stop         instead of starting a job, tell the running one to save and exit
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

tpu='' zone='' install=false stop=false python=''
where=(--worker=all)
while (($#)); do
  case $1 in
    --tpu=*) tpu=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --project=*) where+=("$1") ;;
    --gcloud=*) where+=("${1#*=}") ;;
    --install) install=true ;;
    --stop) stop=true ;;
    --) shift && break ;;
    *) common_option "$1" ;;
  esac
  shift
done
[[ $tpu =~ ^[a-z][a-z0-9-]*$ && $zone ]] || fail "Give the TPU's name and zone, as in --tpu=my-pod --zone=us-east5-b."
(($#)) || $install || $stop || fail "Give hpejax's flags after --; see --help."
! $stop || { (($# == 0)) && ! $install; } || fail "--stop starts nothing, so give it alone."
where+=("--zone=$zone")

on_workers() {
  local script
  script=$(<"$(dirname "$0")/tpu_worker.sh")
  run gcloud compute tpus tpu-vm ssh "$tpu" "${where[@]}" "--command=$(quoted bash -c "$script" tpu_worker.sh "$@")"
}

if $stop; then
  on_workers stop
  exit
fi
if $install; then
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  run git -C "$(dirname "$0")/.." archive "--output=$scratch/hpejax.tar.gz" --prefix=hpejax/ HEAD
  run gcloud compute tpus tpu-vm scp "$scratch/hpejax.tar.gz" "$tpu:" "${where[@]}"
  on_workers install "$python" 'jax[tpu]' './hpejax.tar.gz[datasets,evaluation,gcs,tensorboard]'
fi
if (($#)); then
  on_workers start "$(date +%Y%m%d-%H%M%S)-$$" "${python:-python3}" -m "hpejax.$module" --detect_cluster "$@"
fi
