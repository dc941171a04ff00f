#!/bin/sh
# The command that made the preset en-parser-fast, from en-parser's treebanks and from en-parser itself:
#   python -m eval.training_data CORPORA -o data && train/en-parser-fast.sh data runs/en-parser-fast
# It takes about an hour on two CPU cores with AVX2. The same command resumes a stopped run.
set -eu
data=$1 run=$2
shift 2
trees=$data/en/train
masc="open, commercial use allowed"

head -n 36000 "$data/text/en.txt" > "$data/text/en-36000.txt"

exec zsp train "$trees/masc.trees" "$trees/craft.trees" "$trees"/derived-*.trees \
    --silver "$trees/gum.trees" --teacher en-parser --text "$data/text/en-36000.txt" \
    --weights 0.8 0.1 0.8 0.8 0.8 0.8 0.8 0.8 0.6 1 \
    --licence "$masc" --licence "CC BY 3.0" \
    --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" --licence "$masc" \
    --licence "CC BY 4.0, text partly CC BY-SA 3.0: share-alike" \
    --licence "public domain, CC BY or CC BY-SA: share-alike" \
    --dev "$data"/mctb/dev/*.trees --held-out "$data"/mctb/test/*.trees "$data"/en/test/*.trees \
    --model sentence-transformers/all-MiniLM-L12-v2 --layers 6 --full --epochs 3 \
    --set width=256 --set span_width=160 --set encoder_rate=3e-4 --set encoder_dropout=0 --set dropout=0.05 \
    -o "$run" "$@"
