#!/bin/sh
# The commands that made the preset en-self-trained, from raw text and en-vote-best:
#   python -m eval.training_data CORPORA -o data --parts text && train/en-self-trained.sh data runs/en-self-trained
# The result is second-round/preset.json in that folder. It takes under an hour on two CPU cores with bfloat16.
# The same command resumes a stopped run.
set -eu
text=$1/text run=$2
shift 2

# Each round reads sentences of its own.
head -n 7000 "$text/en.txt" > "$text/en-7000.txt"
head -n 1500 "$text/en-biomedical.txt" > "$text/en-biomedical-1500.txt"
sed -n 7001,27000p "$text/en.txt" > "$text/en-next-20000.txt"
sed -n 1501,4500p "$text/en-biomedical.txt" > "$text/en-biomedical-next-3000.txt"

teach() {
    zsp train --licence "public domain, CC BY or CC BY-SA: share-alike" --licence "CC BY 3.0" --dtype bfloat16 "$@"
}

first_round() {
    teach --teacher en-vote-best --text "$text/en-7000.txt" "$text/en-biomedical-1500.txt" \
        --cache "$run/teacher-trees" --set width=256 --set span_width=160 "$@"
}

first_round --model sentence-transformers/all-MiniLM-L12-v2 --layers 6 --full --epochs 4 \
    --set encoder_rate=3e-4 --set encoder_dropout=0 --set dropout=0.05 -o "$run/minilm-student" "$@"

first_round --model FacebookAI/roberta-base --layers 9 --rank 0 --epochs 3 \
    --set recurrent=true -o "$run/roberta-student" "$@"

teach --teacher "$run/roberta-student/preset.json" "$run/minilm-student/preset.json" \
    --text "$text/en-next-20000.txt" "$text/en-biomedical-next-3000.txt" \
    --start-from "$run/minilm-student/preset.json" --full --epochs 1.5 --learning-rate 1e-3 \
    --set encoder_rate=2e-4 --set encoder_dropout=0 --set dropout=0.05 -o "$run/second-round" "$@"
