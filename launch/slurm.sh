#!/usr/bin/env bash
# Submits one job to Slurm, with a process for each GPU. It saves before its time is up; submit it again to go on.
#
#   launch/slurm.sh [OPTIONS] -- --config=configs/canonpose.py --workdir=SHARED_FOLDER [FLAGS ...]
#
#   --nodes=N      1 by default
#   --gpus=N       on each node; 1 by default
#   --cpus=N       for each GPU; 8 by default
#   --sbatch=FLAG  passed on, as in --sbatch=--time=12:00:00; may be repeated
set -euo pipefail
# shellcheck source=launch/common.sh
source "$(dirname "$0")/common.sh"

nodes=1 gpus=1 cpus=8
sbatch=(sbatch --job-name=hpejax --requeue --open-mode=append --signal=TERM@180)
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus=*) gpus=${1#*=} ;;
    --cpus=*) cpus=${1#*=} ;;
    --sbatch=*) sbatch+=("${1#*=}") ;;
    --) shift && break ;;
    *) common_option "$1" ;;
  esac
  shift
done
(($#)) || fail "Give hpejax's flags after --; see --help."
require_count --nodes "$nodes"
require_count --gpus "$gpus"
require_count --cpus "$cpus"

# srun does not inherit --cpus-per-task in every release. Each process sees all GPUs, and JAX picks its own.
step=$(quoted srun --kill-on-bad-exit=1 "--cpus-per-task=$cpus" "$python" -m "hpejax.$module" --detect_cluster "$@")
run "${sbatch[@]}" "--nodes=$nodes" "--ntasks-per-node=$gpus" "--gpus-per-node=$gpus" "--cpus-per-task=$cpus" "--wrap=$step"
