# Reviews the task and volume files in infra/: a preview on each pull request, the saved plan on merge, drift at night.
#
# Set SKYIAC_REQUIREMENT below, and make these environments in the repository's settings:
#   skyiac-preview   with credentials that can only read the backend and the targets
#   skyiac-apply     with credentials that can change them, and `main` as its only deployment branch
#   skyiac-approval  with required reviewers, and no secrets
# Give the first two the secrets PULUMI_CONFIG_PASSPHRASE and, if tasks have any, SKYIAC_SECRETS as NAME=value lines.
# Add the names of your credentials to `&secrets` below.
name: skyiac

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      approve-run:
        description: The id of the run whose plans you have read, to apply them. Leave it empty to plan again.

permissions:
  actions: read
  contents: read
  pull-requests: write

env:
  INFRA: infra
  SKYIAC_REQUIREMENT: git+https://HOST/skyiac@TAG # Here, since a fork's run gets no `vars`.
  SKYIAC_NO_CONTROLLER: "1" # One would die with the runner. `skyiac controller up` makes one that stays.
  RUN: ${{ inputs.approve-run || github.run_id }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    environment: skyiac-preview
    concurrency: {group: "skyiac-${{ github.event.pull_request.number }}", cancel-in-progress: true}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, persist-credentials: false}
      - &install
        run: pipx install "$SKYIAC_REQUIREMENT"
      - run: skyiac ci review "$INFRA" --plans "$RUNNER_TEMP/plans"
        env: &secrets
          GH_TOKEN: ${{ github.token }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          SKYIAC_SECRETS: ${{ secrets.SKYIAC_SECRETS }}
          SKYIAC_SECRETS_PROD: ${{ secrets.SKYIAC_SECRETS_PROD }} # Goes over those in the environment `prod`.
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - &keep-plans
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with: {name: skyiac-plans, path: "${{ runner.temp }}/plans", overwrite: true, if-no-files-found: ignore}

  apply:
    if: github.ref == 'refs/heads/main' && github.event_name != 'schedule' && !inputs.approve-run
    runs-on: ubuntu-latest
    environment: skyiac-apply
    concurrency: skyiac-apply
    outputs:
      needs-approval: ${{ steps.apply.outputs.needs-approval }}
    steps:
      - &main
        uses: actions/checkout@v4
        with: {ref: main, fetch-depth: 0, persist-credentials: false}
      - *install
      - id: apply
        run: skyiac ci apply "$INFRA" --plans "$RUNNER_TEMP/plans"
        env: *secrets
      - *keep-plans

  approval: # A job of its own, so that no other apply waits with it.
    needs: apply
    if: ${{ !cancelled() && needs.apply.outputs.needs-approval }}
    runs-on: ubuntu-latest
    environment: skyiac-approval
    steps:
      - run: "true"

  apply-approved:
    needs: approval
    if: ${{ !cancelled() && github.ref == 'refs/heads/main' && (needs.approval.result == 'success' || inputs.approve-run) }}
    runs-on: ubuntu-latest
    environment: skyiac-apply
    concurrency: skyiac-apply
    steps:
      - *main
      - *install
      - run: skyiac ci apply "$INFRA" --approved "$RUN"
        env: *secrets

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: skyiac-preview
    steps:
      - *main
      - *install
      - run: skyiac ci drift "$INFRA"
        env: *secrets
