import pytest

from tests.support.front import found, only, verdict


def test_five_mistakes_give_five_diagnostics():
    text = """
        name: train
        num_nodes: two
        resources:
          acelerators: H100:8
          ports: 70000
        file_mounts:
          /data: {name: corpus, mode: MOUNTED}
        job:
          priority: 5000
        run: python train.py
    """
    assert [(d.span.line, d.span.column, d.code) for d in verdict(text).diagnostics] == [
        (2, 12, "wrong-type"),
        (4, 3, "unknown-key"),
        (5, 10, "invalid-value"),
        (7, 31, "invalid-value"),
        (9, 13, "invalid-value"),
    ]


def test_a_wrong_value_does_not_hide_the_rules_around_it():
    text = """
        resources:
          infra: gcp/us-central1
          volumes:
            - {name: first}
            - {path: /a, disk_tier: fast}
            - {path: /a, name: third}
    """
    assert found(text) == [(4, "missing-key"), (5, "missing-key"), (5, "invalid-value"), (6, "duplicate-mount")]


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        ("resources: {acelerators: T4}", "unknown key `acelerators` in `resources`", "did you mean `accelerators`?"),
        ("Resources: {}", "unknown key `Resources`", "did you mean `resources`?"),
        ("working_dir: .", "unknown key `working_dir`", "did you mean `workdir`?"),
        ("accelerators: T4", "unknown key `accelerators`", "it belongs under `resources`"),
        ("resources: {num_nodes: 2}", "unknown key `num_nodes` in `resources`", "it belongs at the top level"),
        ("num_nodes: two", "`num_nodes` must be a whole number, not `two`", "digits"),
        ("num_nodes: true", "`num_nodes` must be a whole number, not `true`", "digits"),
        ("num_nodes: 0", "`num_nodes` must be at least 1, not `0`", "default"),
        ("run: [a, b]", "`run` must be text, not a list", "`|`"),
        ("name: 123", "`name` must be text, not `123`", "quotes"),
        ("name: mon modèle", "`name` must be ASCII letters and digits", "`mon-modele`"),
        ("resources: T4", "`resources` must be a map, not `T4`", "`key: value`"),
        ("resources: {use_spot: 'true'}", "must be `true` or `false`", "without quotes"),
        ("resources: {cpus: 500m}", "must be a number of CPUs", "did you mean `0.5`?"),
        ("resources: {cpus: 0}", "must be above 0", "raise it"),
        ("resources: {memory: 16GiB}", "must be a size", "did you mean `16GB`?"),
        ("resources: {disk_size: 0.5}", "must be at least 1Gi", "`1Gi`"),
        ("resources: {disk_size: 100+}", "must be a size", "units"),
        ("resources: {accelerators: 'H100:0'}", "must have a count above 0", "leave"),
        ("resources: {accelerators: 'H100:8+'}", "must have a number as its count", "exact"),
        ("resources: {accelerators: 'H100:8:2'}", "must be a name with an optional count", "`H100:8`"),
        ("resources: {accelerators: 'H100:8, A100:8'}", "must be a name with an optional count", "[H100:8, A100:8]"),
        ("resources: {infra: gpc}", "must name a known cloud", "did you mean `gcp`?"),
        ("resources: {infra: gcp/a/b/c}", "one to three parts", "CLOUD/REGION/ZONE"),
        ("resources: {ports: 22:22}", "must be ports or ranges", "`8080`"),
        ("resources: {ports: 90-80}", "lower port of a range first", "`80-90`"),
        ("resources: {labels: {team: 7}}", "`resources.labels.team` must be text", "quotes"),
        ("resources: {any_of: [{cpus: x}]}", "`resources.any_of[0].cpus` must be", "`4+`"),
        ("job: {max_runtime: soon}", "must be a time such as", "units"),
        ("job: {on_change: replce}", "must be `queue` or `replace`", "did you mean `replace`?"),
        ("workdir: {ref: main}", "`workdir` needs `url`", "add `url"),
        ("workdir: {uri: 'https://example.com/a.git'}", "unknown key `uri`", "did you mean `url`?"),
        ("workdir: https://example.com/a.git", "must be a local directory", "{url: ...}"),
        ("service: {replica_policy: {max_replicas: 2}}", "needs `min_replicas`", "add"),
    ],
)
def test_one_mistake_gets_one_error_with_its_fix(text, message, hint):
    error = only(text)
    assert message in error.message
    assert hint in error.hint


@pytest.mark.parametrize(
    "text",
    [
        "event_callback: notify.sh",
        "api_server_access: false",
        "inputs: {'gs://data': 70}",
        "outputs: {model: 0.1}",
        "pool: {workers: 2, upscale_delay_seconds: 1}",
        "volume_mounts: []",
        "_metadata: {}",
        "resources: {ephemeral_storage: 10}",
        "config: {ssh: {pod_config: {spec: {}}}}",
        "managed_secrets: [{KEY: {mount_path: /key}}]",
    ],
)
def test_a_key_without_effect_gets_a_note(text):
    assert [(d.severity, d.code) for d in verdict(text).diagnostics] == [("note", "ignored-key")]


@pytest.mark.parametrize(
    ("text", "today"),
    [
        ("resources: {cloud: GCP, region: us-east1}", "`infra: gcp/us-east1`"),
        ("resources: {cloud: kubernetes}", "`infra: k8s`"),
        ("resources: {zone: us-east1-b}", '`infra: "*/*/us-east1-b"`'),
        ("resources: {spot_recovery: FAILOVER}", "`job_recovery`"),
        ("experimental: {config_overrides: {docker: {run_options: -t}}}", "`config`"),
    ],
)
def test_an_older_spelling_gets_a_warning_with_todays(text, today):
    warning = only(text, "warning")
    assert (warning.code, today in warning.hint) == ("legacy-key", True)
    assert found(text) == []


def test_where_skypilot_lets_a_key_pass_only_a_misspelling_is_an_error():
    assert found("resources: {job_recovery: {colour: red}}", "warning") == [(1, "unknown-key")]
    assert found("resources: {job_recovery: {max_restart_on_errors: 1}}") == [(1, "unknown-key")]
