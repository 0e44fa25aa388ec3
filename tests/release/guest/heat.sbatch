#!/bin/bash
# With an argument, the first run dies at that step and waits to lose a node. Nothing drains before.
#SBATCH --nodes=1-2 --ntasks=2 --exclusive --requeue --output=%x.out --open-mode=append
#BB buffer     capacity=256MiB memory=600MiB
#BB stage_in   source=parameters  destination=$BB_JOB/parameters
#BB stage_out  source=$BB_JOB/out destination=results/%x missing=skip
#BB checkpoint destination=checkpoints/%x keep=2 drain_every=100

export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp SLURM_PMIX_DIRECT_CONN=false
if [[ $1 && ${SLURM_RESTART_COUNT:-0} == 0 ]]; then
  srun ./heat "$BB_JOB/parameters" "$BB_JOB/plate" "$1"
  touch died && sleep 3000
fi
mkdir -p "$BB_JOB/out"
srun ./heat "$BB_JOB/parameters" "$BB_JOB/out/plate"
