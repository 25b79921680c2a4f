# Reviews the task and volume files in infra/: a preview on each pull request, the saved plan on merge, drift at night.
#
# Set these up in the repository first:
#   variable     SKYIAC_REQUIREMENT        what pip installs, pinned, such as git+https://HOST/skyiac@TAG
#   secret       PULUMI_CONFIG_PASSPHRASE  encrypts the state, and seals plans
#   secret       SKYIAC_SECRETS            optional: the tasks' secrets, as NAME=value lines
#   environment  skyiac-approval           with required reviewers; a plan that nobody has seen waits there
# Then add the credentials of your backend and targets to `env`.
name: skyiac

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      allow-loss:
        description: Stacks whose data may be lost, separated by spaces
        required: false

permissions:
  contents: read

# One apply at a time, and none is ever cancelled half way. A newer commit replaces a preview.
concurrency:
  group: skyiac-${{ github.event.pull_request.number || (github.event_name == 'schedule' && 'drift') || 'apply' }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  INFRA: infra
  SKYIAC_REQUIREMENT: ${{ vars.SKYIAC_REQUIREMENT }}
  # GitHub leaves these empty for a pull request from a fork.
  PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
  TASK_SECRETS: ${{ secrets.SKYIAC_SECRETS }}

jobs:
  review:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    env:
      IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # The merge commit, and the base branch as its first parent.
          persist-credentials: false
      - run: pipx install "$SKYIAC_REQUIREMENT"
      - name: Validate
        run: skyiac validate "$INFRA" --format github
      - name: Take policy and backend from the base branch
        run: |
          rules='(^|/)\.(skyiac|sky)\.yaml$|\.schema\.json$'
          { git ls-files -z | grep -zE "$rules" || true; } | xargs -0r rm --
          { git ls-tree -rz --name-only HEAD^ | grep -zE "$rules" || true; } | xargs -0r git checkout HEAD^ --
      - name: Compile, with cost
        if: env.IS_FORK == 'true'
        run: skyiac compile "$INFRA" | sed 's/^/    /' | tee "$GITHUB_STEP_SUMMARY"
      - name: Preview
        if: env.IS_FORK == 'false'
        run: |
          skyiac preview "$INFRA" --prune --secret-file <(printenv TASK_SECRETS) \
            --save-plan "$RUNNER_TEMP/plan.json" --format markdown > "$RUNNER_TEMP/comment.md"
      - if: env.IS_FORK == 'false'
        uses: actions/upload-artifact@v4
        with:
          name: reviewed-plan
          path: ${{ runner.temp }}/plan.json
      - name: Comment
        if: env.IS_FORK == 'false'
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/comment.md"

  apply:
    if: github.event_name == 'push' || (github.event_name == 'workflow_dispatch' && github.ref == 'refs/heads/main')
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      pull-requests: read
    outputs:
      needs-approval: ${{ steps.replan.outputs.changes }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install "$SKYIAC_REQUIREMENT"
      - name: Fetch the plan that was reviewed
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          head=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" --jq '.[0].head.sha // empty')
          [[ -n $head ]] || exit 0
          run=$(gh run list --workflow "$GITHUB_WORKFLOW" --event pull_request --commit "$head" --status success \
            --limit 1 --json databaseId --jq '.[0].databaseId // empty')
          [[ -n $run ]] || exit 0
          gh run download "$run" --name reviewed-plan --dir "$RUNNER_TEMP" || echo "That run saved no plan."
      - name: Apply it
        id: apply
        run: |
          if skyiac up --plan "$RUNNER_TEMP/plan.json" --yes --secret-file <(printenv TASK_SECRETS) \
            --format json > "$RUNNER_TEMP/result.json"; then
            exit 0
          fi
          case $(jq -r .error.code "$RUNNER_TEMP/result.json") in
            unreadable-file | stale-plan | plan-version | plan-applied | would-lose-data) echo "stale=true" >> "$GITHUB_OUTPUT" ;;
            *) exit 1 ;;
          esac
      - name: Plan again, if that plan no longer holds
        id: replan
        if: steps.apply.outputs.stale
        run: |
          status=0
          skyiac preview "$INFRA" --prune --check --secret-file <(printenv TASK_SECRETS) \
            --save-plan "$RUNNER_TEMP/plan.json" --format markdown > "$GITHUB_STEP_SUMMARY" || status=$?
          if [[ $status == 3 ]]; then echo "changes=true" >> "$GITHUB_OUTPUT"; else exit "$status"; fi
      - if: steps.replan.outputs.changes
        uses: actions/upload-artifact@v4
        with:
          name: new-plan
          path: ${{ runner.temp }}/plan.json

  apply-after-approval:
    needs: apply
    if: needs.apply.outputs.needs-approval
    runs-on: ubuntu-latest
    environment: skyiac-approval
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install "$SKYIAC_REQUIREMENT"
      - uses: actions/download-artifact@v4
        with:
          name: new-plan
          path: ${{ runner.temp }}
      - name: Apply the plan in this run's summary
        env:
          ALLOW_LOSS: ${{ inputs.allow-loss }}
        run: |
          read -ra names <<< "$ALLOW_LOSS"
          skyiac up --plan "$RUNNER_TEMP/plan.json" --yes --detach --secret-file <(printenv TASK_SECRETS) \
            "${names[@]/#/--allow-loss=}"

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install "$SKYIAC_REQUIREMENT"
      - run: skyiac drift
        working-directory: ${{ env.INFRA }}
