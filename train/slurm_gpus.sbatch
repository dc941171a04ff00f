#!/usr/bin/env bash
# Pretrain on Slurm GPUs, one process for each. Both folders must be on a file system that all nodes share.
#   sbatch train/slurm_gpus.sbatch CORPUS RUN train/accelerators.toml
#SBATCH --job-name=tagbert
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=24:00:00
#SBATCH --requeue
# Jobs of this name run one after another, so several may be submitted at once to form a chain.
#SBATCH --dependency=singleton
# SIGTERM three minutes before the time limit makes the run save and stop. Submit it again to resume.
#SBATCH --signal=TERM@180
# To stop it by hand use `scancel --signal=TERM JOB`: a plain scancel may kill it before it has saved.
set -euo pipefail

# From Slurm 22.05 to 23.11, srun does not inherit --cpus-per-task. A process that fails is not made to end
# the others, since they must have time to save when all stop; they notice a lost process themselves.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-4}" --kill-on-bad-exit=0 \
    zsp pretrain --distributed --data "${1:?the corpus}" -o "${2:?the run folder}" --config "${3:-base}"
