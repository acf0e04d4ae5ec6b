#!/usr/bin/env bash
#SBATCH --job-name=mstk-cohort
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=1-00:00:00
# Segments a cohort and writes its report. This job only hands the cases out: the work is done by
# further jobs, which SETTINGS describes. Submit it again to go on after an interruption.
# Usage, from an environment with mstk: sbatch bash/slurm.sbatch SETTINGS MODEL CASES OUT
set -euo pipefail
usage="usage: sbatch bash/slurm.sbatch SETTINGS MODEL CASES OUT"
settings=${1:?$usage} model=${2:?$usage} cases=${3:?$usage} out=${4:?$usage}

status=0
mstk predict "$model" "$cases" --out "$out/results" --cluster "$settings" || status=$?
# If only some cases have failed, the table is there, and the others get their report.
[[ $status == 0 || ($status == 1 && -f $out/results/lesions.csv) ]] || exit "$status"
mstk report "$out/results" --out "$out/report" --cluster "$settings"
exit "$status"
