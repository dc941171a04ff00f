#!/bin/sh
# The command that made the preset en-parser:
#   python -m eval.training_data CORPORA -o data && train/en-parser.sh data runs/en-parser
# It takes about an hour on two CPU cores with AVX2. The same command resumes a stopped run.
set -eu
data=$1 run=$2
shift 2
trees=$data/en/train
masc="open, commercial use allowed"

exec zsp train "$trees/masc.trees" "$trees/craft.trees" "$trees/genia.trees" \
    "$trees/derived-questions.trees" "$trees/derived-commands.trees" "$trees/derived-quotations.trees" \
    "$trees/derived-short.trees" "$trees/derived-relatives.trees" "$trees/derived-informal.trees" \
    --silver "$trees/gum.trees" \
    --weights 1 0.15 0.05 0.8 1 0.8 1 1 1 0.8 \
    --licence "$masc" --licence "CC BY 3.0" --licence "CC BY 3.0" \
    --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" \
    --licence "CC BY 4.0, text partly CC BY-SA 3.0: share-alike" \
    --dev "$data"/mctb/dev/*.trees --held-out "$data"/mctb/test/*.trees "$data"/en/test/*.trees \
    --model FacebookAI/roberta-base --layers 10 --set frozen_layers=2 --rank 32 --epochs 2.5 \
    --set batch_tokens=1024 --set encoder_rate=7e-4 --set encoder_dropout=0 --set log_every=25 \
    --set checkpoint_every=200 --set evaluate_every=400 -o "$run" "$@"
