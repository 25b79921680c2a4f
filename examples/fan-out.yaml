# A pipeline that fans out and in, on this machine: two models are fitted at once, and then compared.
#
#   skyiac up examples/fan-out.yaml
#
# Edit one model and run it again: only that task and `compare` run.
name: fan-out
---
name: prepare
resources: {infra: local}
run: seq 1 99 | awk '{ print $1 * $1 }' > samples.txt
---
name: mean                   # with no `depends_on`, a task follows the one before it
run: awk '{ sum += $1 } END { print sum / NR }' samples.txt > mean.model
---
name: median
depends_on: [prepare]
run: sort -n samples.txt | sed -n 50p > median.model
---
name: compare
depends_on: [mean, median]
run: |
  for model in *.model; do
    awk -v name="$model" -v guess="$(cat "$model")" '
      { error += ($1 > guess ? $1 - guess : guess - $1) }
      END { printf "%s is off by %.0f on average\n", name, error / NR }' samples.txt
  done
