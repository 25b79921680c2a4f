# Trains on a preemptible partition. At each preemption and time limit the job saves, and goes on in a new allocation.
#
#   skyiac check slurm                                   # the partitions, their limits and what is free
#   skyiac compile examples/slurm.yaml --format sbatch   # the batch script
#   skyiac up examples/slurm.yaml -d                     # `lab` is a Host of ~/.slurm/config
name: slurm-train

resources:
  infra: slurm/lab/spot
  accelerators: H100:1

config:
  slurm:
    sbatch_options:
      time: "2:00:00"

job:
  grace: 60s

run: |
  step=$(cat ~/checkpoint 2>/dev/null || echo 0)
  trap 'echo $step > ~/checkpoint; exit' TERM
  echo "from step $step, on $(hostname), with GPU $CUDA_VISIBLE_DEVICES"
  while ((step < ${STEPS:-100000})); do
    sleep 1 & wait
    step=$((step + 1))
  done
