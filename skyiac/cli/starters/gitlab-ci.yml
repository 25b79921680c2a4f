# Reviews the task and volume files in infra/: a preview on each merge request, the saved plan on merge, drift at night.
#
# Set SKYIAC_REQUIREMENT below, add a nightly schedule for the default branch, and make these CI/CD variables:
#   SKYIAC_GITLAB_TOKEN       a project access token with the scope `api` and the role Reporter
#   PULUMI_CONFIG_PASSPHRASE  and, if tasks have secrets, SKYIAC_SECRETS as NAME=value lines
#   your credentials          for the environment skyiac-preview, ones that can only read the backend and the targets;
#                             for skyiac-apply, protected ones that can change them
.skyiac:
  image: python:3.12
  variables:
    INFRA: infra
    SKYIAC_REQUIREMENT: git+https://HOST/skyiac@TAG
    SKYIAC_NO_CONTROLLER: "1" # One would die with the runner. `skyiac controller up` makes one that stays.
    GIT_DEPTH: "0"
  needs: []
  environment: {name: skyiac-preview, action: verify}
  before_script:
    - pip install "$SKYIAC_REQUIREMENT"
  artifacts: {paths: [skyiac-plans], when: always}

.skyiac-main:
  extends: .skyiac
  environment: {name: skyiac-apply, action: access}
  resource_group: skyiac-apply
  before_script:
    - pip install "$SKYIAC_REQUIREMENT"
    - git fetch origin "$CI_DEFAULT_BRANCH" && git checkout --detach FETCH_HEAD

skyiac-review:
  extends: .skyiac
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  script: skyiac ci review "$INFRA"

skyiac-apply:
  extends: .skyiac-main
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"
  allow_failure: {exit_codes: [3]} # It waits for approval.
  script: skyiac ci apply "$INFRA"

skyiac-approve:
  extends: .skyiac-main
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE != "schedule"
      when: manual
      allow_failure: true
  script: skyiac ci apply "$INFRA" --approved "$CI_PIPELINE_ID"

skyiac-drift:
  extends: .skyiac
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script: skyiac ci drift "$INFRA"
