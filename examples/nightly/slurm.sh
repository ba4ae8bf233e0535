#!/usr/bin/env bash
# A campaign as a Slurm job array, one GPU for each shard, and a job that merges the shards.
#
#   examples/nightly/slurm.sh OUT [SHARDS]
#
# OUT must be on a file system that every node sees, and `difftest` on PATH. Choose backends and known
# findings in [tool.difftest], and the partition and account with SBATCH_PARTITION and SBATCH_ACCOUNT.
set -euo pipefail

out=$(realpath -m "${1:?usage: slurm.sh OUT [SHARDS]}")
shards=${2:-8}
seed=$(date +%Y%m%d)
mkdir -p "$out"

array=$(sbatch --parsable --job-name difftest --array "0-$((shards - 1))" \
    --gpus 1 --cpus-per-task 4 --mem 64G --time 8:15:00 --requeue --open-mode append \
    --output "$out/shard-%a.log" /dev/stdin "$out" "$shards" "$seed" <<'SHARD'
#!/usr/bin/env bash
folder=$1/shard-$SLURM_ARRAY_TASK_ID
# A job that was preempted and requeued carries on with the time that it had left.
if [[ -f $folder/report.json ]]; then
    exec difftest run --resume --out "$folder" --exit-zero
fi
exec difftest run --device cuda --time 8h --jobs 4 --memory 14G \
    --seed "$3" --shard "$SLURM_ARRAY_TASK_ID/$2" --out "$folder" --exit-zero
SHARD
)

# afterany: a shard that failed must not hide what the others found. The merge says which are missing.
sbatch --job-name difftest-merge --dependency "afterany:${array%%;*}" --mem 8G --time 0:30:00 \
    --output "$out/merge.log" /dev/stdin "$out" <<'MERGE'
#!/usr/bin/env bash
exec difftest merge "$1"/shard-*/report.json --out "$1/merged"
MERGE
