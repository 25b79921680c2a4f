# Only a saved plan may change this cluster. A team would put `policy` in `.skyiac.yaml`.
#
#   skyiac preview examples/reviewed.yaml --save-plan plan.json
#   skyiac up --plan plan.json -y
#   skyiac up examples/reviewed.yaml --env EPOCHS=5 -y --reason "the loss was still falling"
#   skyiac down reviewed -y --reason "the run is over"
#   skyiac history reviewed
resources:
  infra: local

config:
  policy:
    require_saved_plan: true

envs:
  EPOCHS: 3

run: echo "training for $EPOCHS epochs"
