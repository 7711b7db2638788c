#!/bin/bash
# One sweep on many machines, into a folder that they share:
#
#     sbatch --array=0-15 --cpus-per-task=8 sweep.sbatch a.png b.png --sigma 70 -o study
#
# Each task does its shard, and the last to finish writes the whole table and report. Submit the same
# line again after a time limit or a failure: finished runs are kept. The array must start at 0 and
# have no gaps.
#SBATCH --job-name=deepprior
#SBATCH --output=deepprior-%A-%a.log

exec deepprior sweep "$@" --threads "${SLURM_CPUS_PER_TASK:-1}" \
    --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
