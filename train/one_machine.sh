#!/usr/bin/env bash
# Prepare, pretrain and export on one machine, with every device it has. Run it again to resume.
#   train/one_machine.sh TRAIN DEV FOLDER [CONFIG] [options for zsp prepare]
set -euo pipefail
[ $# -ge 3 ] || { sed -n '3s/^# */usage: /p' "$0" >&2; exit 2; }
train=$1 dev=$2 folder=$3 config=${4:-small}
shift $(($# < 4 ? $# : 4))
[[ " $* " =~ \ --(tokenizer|vocab-size) ]] || set -- "$@" --vocab-size 8000

# Each command skips or resumes its own earlier work, and refuses to replace any other.
zsp prepare --train "$train" --dev "$dev" "$@" -o "$folder/corpus"
zsp pretrain --data "$folder/corpus" --config "$config" -o "$folder/run"
zsp export "$folder/run" -o "$folder/model"
