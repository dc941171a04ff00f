#!/usr/bin/env bash
# Start or resume a run on every host of a TPU pod slice that has zsp-jax[tpu] installed.
#   train/tpu_pod.sh TPU_NAME ZONE gs://BUCKET/corpus gs://BUCKET/run [FILE.toml]
set -euo pipefail
[ $# -ge 4 ] || { sed -n '3s/^# */usage: /p' "$0" >&2; exit 2; }
name=$1 zone=$2 data=$3 run=$4 config=${5:-$(dirname "$0")/accelerators.toml}

gcloud compute tpus tpu-vm scp "$config" "$name:zsp-config.toml" --zone "$zone" --worker all
# nohup keeps the run alive after this connection closes; each host logs to ~/zsp.log.
pretrain=$(printf '%q ' python3 -m zsp_jax pretrain --distributed --config zsp-config.toml --data "$data" -o "$run")
gcloud compute tpus tpu-vm ssh "$name" --zone "$zone" --worker all \
    --command "nohup $pretrain >> zsp.log 2>&1 < /dev/null &"
