# Two jobs run at once, each with the files that it was submitted with. From the repository's root:
#
#   skyiac up examples/versions.yaml -d
#   echo 0.5 > examples/versions/rate.txt
#   skyiac exec versions examples/versions.yaml -d
#   skyiac queue versions                  # CODE differs
#   skyiac ssh versions -- 'touch ~/go'
#   skyiac wait versions
#   skyiac cp versions:results .           # 1.txt has 0.1, and 2.txt has 0.5
name: versions

resources:
  infra: local

workdir: examples/versions

job:
  setup_inputs: [requirements.txt]  # An edit of any other file does not run `setup` again.

setup: pip install --quiet -r requirements.txt

run: |
  until [ -e ~/go ]; do sleep 0.2; done  # In place of hours of training.
  mkdir -p results
  python -c 'import numpy; print(numpy.loadtxt("rate.txt"))' > "results/$SKYPILOT_INTERNAL_JOB_ID.txt"
