#!/bin/sh
# The command that made the preset multi-parser:
#   python -m eval.training_data CORPORA -o data && train/multi-parser.sh data runs/multi-parser
# It takes about 50 minutes on two CPU cores with AVX2. The same command resumes a stopped run.
set -eu
data=$1 run=$2
shift 2

# The table of the data gives each file's licence in its third column.
for trees in "$data"/multi/train/*.trees; do
    set -- "$@" --licence "$(grep -F "${trees#"$data"/}" "$data/multilingual.tsv" | cut -f 3)"
done

exec zsp train "$data"/multi/train/*.trees --dev "$data"/multi/dev/*.trees \
    --model FacebookAI/xlm-roberta-base --layers 8 --set frozen_layers=2 --rank 32 --epochs 1.25 \
    --set encoder_rate=5e-4 --set encoder_dropout=0 --set checkpoint_every=200 -o "$run" "$@"
