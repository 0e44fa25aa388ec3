#!/bin/bash
# Runs ./heat on a buffer. A job that is submitted again under the same name resumes the last one.
#   sbatch --job-name=NAME heat.sbatch [DIE_AT_STEP]
#SBATCH --nodes=4 --exclusive
#SBATCH --output=%x-%j.out
#BB buffer     capacity=1GiB cores=1
#BB stage_in   source=inputs      destination=$BB_JOB/in
#BB stage_out  source=$BB_JOB/out destination=results/%x
#BB checkpoint destination=checkpoints/%x keep=2

mkdir -p "$BB_JOB/out"
srun ./heat "$BB_JOB/in/parameters" "$BB_JOB/out/plate" "$@"
