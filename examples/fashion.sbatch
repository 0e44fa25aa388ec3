#!/bin/bash
# Trains with PyTorch on 60,000 small files. A job that is requeued, or submitted again under the
# same name, resumes.
#   python fashion_files.py images && sbatch fashion.sbatch [--steps N]
#SBATCH --nodes=2 --requeue --open-mode=append
#SBATCH --job-name=fashion --output=%x-%j.out
#BB buffer     capacity=256MiB
#BB dataset    name=fashion source=images
#BB checkpoint destination=checkpoints/%x keep=2

export MASTER_ADDR=$SLURMD_NODENAME MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
# shellcheck disable=SC2154 # The directive sets it.
srun python fashion.py "$BB_DATASET_fashion" "$@"
