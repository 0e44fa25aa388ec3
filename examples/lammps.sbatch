#!/bin/bash
# LAMMPS's solvated peptide, with dumps and restart files. LAMMPS knows nothing of the buffer.
#   sbatch lammps.sbatch
#SBATCH --nodes=4
#BB buffer    capacity=1GiB
#BB stage_in  source=/usr/share/lammps/examples/peptide destination=$BB_JOB/peptide
#BB stage_out source=$BB_JOB/peptide                    destination=results/peptide
set -e

cd "$BB_JOB/peptide"
# The example has its dump commented out. With a '%' in a name, each rank writes a file of its own.
sed 's/^run.*/dump all all atom 50 dump.%\nrestart 100 restart.*\n&/' in.peptide >in.saving
srun lmp -in in.saving
