#!/usr/bin/env bash
# Install this checkout on every host of a TPU pod slice, and start or resume a run there.
#   train/tpu_pod.sh TPU_NAME ZONE gs://BUCKET/corpus gs://BUCKET/run [FILE.toml]
# It watches the run for ZSP_WATCH_SECONDS. Set ZSP_WHEEL to install a wheel that is already built.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '3s/^# */usage: /p' "$0" >&2; exit 2; }
here=$(cd "$(dirname "$0")" && pwd)
name=$1 zone=$2 data=$3 run=$4 config=${5:-$here/accelerators.toml}

on_every_host() {
    gcloud compute tpus tpu-vm ssh "$name" --zone "$zone" --worker all --command "$1"
}

# A host may have been lost while others still run. Installing over those, or joining them, would end them.
if ! on_every_host "test ! -e zsp-pod/host.sh || bash zsp-pod/host.sh idle"; then
    echo "Nothing was changed: a run is still going on, or a host cannot be reached." >&2
    exit 1
fi

kit=$(mktemp -d)
trap 'rm -rf "$kit"' EXIT
if [ -n "${ZSP_WHEEL:-}" ]; then
    cp "$ZSP_WHEEL" "$kit"
else
    python3 -m pip wheel --quiet --no-deps --ignore-requires-python --wheel-dir "$kit" "$here/.."
fi
cp "$config" "$kit/config.toml"
cp "$here/tpu_host.sh" "$kit/host.sh"
on_every_host "mkdir -p zsp-pod && rm -f zsp-pod/*.whl"
gcloud compute tpus tpu-vm scp "$kit"/* "$name:zsp-pod/" --zone "$zone" --worker all

on_every_host "bash zsp-pod/host.sh install"
on_every_host "bash zsp-pod/host.sh start $(printf '%q ' "$data" "$run")"
on_every_host "bash zsp-pod/host.sh watch $(printf '%q' "${ZSP_WATCH_SECONDS:-120}")"
echo "Every host is running, or has finished. Each logs to ~/zsp-pod/zsp.log."
