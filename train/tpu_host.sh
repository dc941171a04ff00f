#!/usr/bin/env bash
# What tpu_pod.sh does on each host. It is copied to ~/zsp-pod/host.sh, beside the wheel and the config.
set -euo pipefail
cd "$(dirname "$0")"

# The run holds this lock while it lives, so neither a reboot nor a reused process id can mislead.
is_running() { ! flock --nonblock running.lock true; }

case $1 in
idle)
    if is_running; then
        echo "$(hostname) is already training; its log is $PWD/zsp.log" >&2
        exit 1
    fi
    ;;
install)
    # The image's own python3 may be 3.10. uv fetches a newer one, which needs no root.
    python3 -m pip install --quiet --user uv
    [ -d env ] || python3 -m uv venv --quiet --python 3.12 env
    python3 -m uv pip install --quiet --python env/bin/python --reinstall-package zsp-jax "$(echo ./*.whl)[tpu]"
    ;;
start)
    exec 9> running.lock
    flock --nonblock 9 || { echo "$(hostname) is already training" >&2; exit 1; }
    rm -f status
    # nohup keeps the run alive after the connection closes.
    nohup bash -c '"$@"; echo $? > status' run \
        env/bin/zsp pretrain --distributed --config config.toml --data "$2" -o "$3" >> zsp.log 2>&1 < /dev/null &
    ;;
watch)
    flock --wait "$2" running.lock true || exit 0
    if [ "$(cat status 2> /dev/null)" != 0 ]; then
        echo "The run has failed on $(hostname). The end of its log:" >&2
        tail -n 20 zsp.log >&2
        exit 1
    fi
    ;;
esac
