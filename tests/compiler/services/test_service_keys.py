"""Each key of `service` reaches the plan, or gets a diagnostic."""

from operator import attrgetter

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat

from skyiac.client.authority import self_signed
from skyiac.compiler.model.service import LoadBalancer, ReadinessProbe, ReplicaPolicy, Service, Tls
from skyiac.compiler.service_secrets import TLS
from tests.support.front import verdict
from tests.support.service_plans import service_task

SPOT = {"use_spot": True}
RANGE = {"min_replicas": 1, "max_replicas": 3, "target_qps_per_replica": 2}
HONOURED = {
    "readiness_probe.path": ("/health", "probe.path", "/health"),
    "readiness_probe.post_data": ({"a": "é"}, "probe.body", '{"a": "é"}'),
    "readiness_probe.headers": ({"X-A": "b"}, "probe.headers", {"X-A": "b"}),
    "readiness_probe.timeout_seconds": (3, "probe.timeout", 3),
    "readiness_probe.endpoint_probe_interval_seconds": (4, "probe.interval", 4),
    "readiness_probe.initial_delay_seconds": (5, "probe.initial_delay", 5),
    "readiness_probe.consecutive_failure_threshold_timeout": (6, "probe.failure_timeout", 6),
    "replicas": (0, "scaling.max_replicas", 0),
    "replica_policy.min_replicas": (0, "scaling.min_replicas", 0),
    "replica_policy.max_replicas": (7, "scaling.max_replicas", 7),
    "replica_policy.target_qps_per_replica": (2.5, "scaling.target_qps", 2.5),
    "replica_policy.target_in_flight_per_replica": (8, "scaling.target_in_flight", 8),
    "replica_policy.num_overprovision": (2, "scaling.most", 5),
    "replica_policy.upscale_delay_seconds": (9, "scaling.upscale_delay", 9),
    "replica_policy.downscale_delay_seconds": (10, "scaling.downscale_delay", 10),
    "replica_policy.base_ondemand_fallback_replicas": (1, "scaling.base_on_demand", 1),
    "replica_policy.dynamic_ondemand_fallback": (True, "scaling.dynamic_on_demand", True),
    "replica_policy.spot_placer": ("dynamic_fallback", "scaling.spreads_spot", True),
    "load_balancing_policy": ("round_robin", "balancing", "round_robin"),
    "load_balancer.stream_timeout_seconds": (11, "stream_timeout", 11),
    "load_balancer.queue_timeout_seconds": (12, "queue_timeout", 12),
    "load_balancer.port": (8443, "port", 8443),
    "auth": ("none", "has_token", False),
    "update": ("blue_green", "update", "blue_green"),
}
TESTED_APART = {"ports", "tls.keyfile", "tls.certfile", "pool", "workers"}


def test_no_key_is_left_out_here():
    parts = {
        "readiness_probe": ReadinessProbe,
        "replica_policy": ReplicaPolicy,
        "load_balancer": LoadBalancer,
        "tls": Tls,
    }
    keys = {f"{name}.{key}" for name, model in parts.items() for key in model.key_names()}
    assert keys | set(Service.key_names()) - set(parts) == HONOURED.keys() | TESTED_APART


@pytest.mark.parametrize("key", HONOURED)
def test_a_key_is_honoured(services, key):
    (value, field, expected), (section, _, name) = HONOURED[key], key.rpartition(".")
    others = {"replica_policy": RANGE, "readiness_probe": {"path": "/"}}.get(section, {})
    task = service_task(
        {section: others | {name: value}} if section else {name: value}, "gcp/us-central1/us-central1-a", SPOT
    )

    service = services.compile(task).service

    assert attrgetter(field)(service) == expected
    assert f"service.{key}" in service.choices  # So that a preview can name its line.
    assert not services.said("ignored-key")


def test_the_defaults_are_skypilots_but_for_the_token(services):
    service = services.compile(service_task({"readiness_probe": "/"})).service
    assert (service.probe.timeout, service.probe.interval, service.probe.initial_delay) == (15, 10, 1200)
    assert (service.scaling.fewest, service.scaling.most, service.balancing) == (1, 1, "least_load")
    assert (service.port, service.update, service.has_token, service.has_tls) == (30001, "rolling", True, False)


def test_ports_names_the_servers_and_the_others_stay_closed(services):
    plan = services.compile(service_task({"ports": 8001}, resources={"ports": ["8000-8002"]}))
    assert plan.service.templates[0].jobs[-1].envs == {"SKYIAC_SERVICE_PORT": "8001"}
    assert "8000, 8002 is not opened" in services.said("ignored-key")


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (service_task({"workers": 2}), "is for a pool"),
        (service_task({"pool": {"workers": 2}}), "is for a pool"),
        (service_task(run=None), "needs `run`"),
        (service_task(resources={"ports": None}), "needs the port"),
        (service_task(resources={"ports": [8000, 8001]}), "several ports"),
        (service_task(resources={"job_recovery": "FAILOVER"}), "no `job_recovery`"),
        (service_task({"readiness_probe": "/a b"}), "no spaces"),
        (service_task({"readiness_probe": {"path": "/", "timeout_seconds": 0}}), "above 0"),
        (service_task({"readiness_probe": {"path": "/", "headers": {"A": "b\r\nC: d"}}}), "no valid HTTP header"),
        (service_task({"replica_policy": RANGE | {"dynamic_ondemand_fallback": True}}), "all spot"),
        (service_task({"replica_policy": RANGE | {"target_qps_per_replica": 0}}), "above 0"),
        (service_task({"replica_policy": RANGE | {"target_qps_per_replica": {"L4": 1}}}), "instance_aware"),
        (service_task({"load_balancing_policy": "instance_aware_least_load"}), "a rate for each accelerator"),
        (service_task({"tls": {"keyfile": "no.key", "certfile": "no.crt"}}), "cannot be read"),
    ],
)
def test_what_cannot_be_a_service_is_refused_at_its_line_and_can_still_be_a_cluster(services, task, words):
    refusal = services.refusal(task)
    assert (refusal.code, words in refusal.message) == ("invalid-service", True)
    assert refusal.span.line
    assert refusal.hint

    plain = services.load(task, no_service=True)
    assert (plain.tasks[0].service, [each for each in plain.diagnostics if each.code == "invalid-service"]) == (
        None,
        [],
    )


def test_validate_warns_of_that():
    (found,) = verdict("service: {replicas: 2}\nrun: serve").diagnostics
    assert (found.severity, found.code, found.span.line) == ("warning", "invalid-service", 1)


@pytest.mark.parametrize(
    ("task", "words"),
    [
        (service_task(resources={"autostop": 10}), "has no autostop"),
        (service_task(job={"max_runtime": "1h"}), "`job.max_runtime` has no effect"),
        (service_task({"replica_policy": {"min_replicas": 2, "upscale_delay_seconds": 5}}), "fixed number"),
        (service_task({"replica_policy": RANGE | {"min_replicas": 3}}), "fixed number"),
        (service_task({"replica_policy": RANGE | {"spot_placer": "dynamic_fallback"}}, "local", SPOT), "no effect on"),
    ],
)
def test_a_key_with_no_effect_says_so(services, task, words):
    template = services.compile(task).service.templates[0]
    assert words in services.said("ignored-key")
    assert (template.autostop, template.jobs[-1].max_runtime) == (None, None)


def test_a_flag_that_asks_for_an_end_to_the_bill_is_refused(services):
    assert "has no autostop" in services.refusal(services.load(service_task(), down=True)).message


def test_a_probe_with_a_secret_shows_that_the_app_checks_its_own_key(services):
    probe = {"path": "/", "headers": {"Authorization": "Bearer $KEY"}}
    task = service_task({"readiness_probe": probe}, secrets={"KEY": "canary"})

    plan = services.compile(task)

    assert (plan.service.has_token, plan.service.probe.secrets, plan.all_secrets) == (False, ("KEY",), ("KEY",))
    assert "canary" not in plan.canonical()
    assert "asks for no token" in services.said("no-token")
    assert services.compile(task | {"service": {"readiness_probe": probe, "auth": "token"}}).service.has_token


@pytest.mark.parametrize(
    ("run", "secrets"), [("serve", ()), ("serve $SKYIAC_SERVICE_TOKEN", ("SKYIAC_SERVICE_TOKEN",))]
)
def test_a_replica_gets_the_token_only_if_its_script_names_it(services, run, secrets):
    plan = services.compile(service_task(run=run, secrets={"SKYIAC_SERVICE_TOKEN": "canary"}))
    assert plan.service.templates[0].jobs[-1].secrets == secrets


def test_each_accelerator_gets_its_rate_or_the_least_with_a_warning(services):
    policy = RANGE | {"target_qps_per_replica": {"l4": 2, "A100:1": 8}}
    service = {"replica_policy": policy, "load_balancing_policy": "instance_aware_least_load"}

    plan = services.compile(service_task(service, resources={"accelerators": {"L4": 1, "A100": 1, "T4": 1}}))

    assert plan.service.scaling.target_qps == {"T4:1": 2, "L4:1": 2, "A100:1": 8}
    assert "T4:1" in services.said("missing-rate")


@pytest.fixture
def with_tls(services):
    def write(key=None):
        own, certificate = self_signed("chat.test")
        (services.directory / "key.pem").write_text(key or own)
        (services.directory / "cert.pem").write_text(certificate)
        return service_task({"tls": {"keyfile": "key.pem", "certfile": "cert.pem"}})

    return write


def test_the_certificate_is_a_secret_beside_the_plan(services, with_tls):
    loaded = services.load(with_tls())
    plan = services.compile(loaded)
    assert plan.service.has_tls
    assert (loaded.secrets[TLS].count("-----BEGIN"), "-----BEGIN" in plan.canonical()) == (2, False)


def test_its_path_can_be_a_secret(services, with_tls):
    task = with_tls() | {"secrets": {"KEY": "key.pem"}}
    task["service"]["tls"]["keyfile"] = "$KEY"
    assert "key.pem" not in services.compile(task).canonical()


def test_a_key_that_could_not_serve_is_refused(services, with_tls):
    key = ec.generate_private_key(ec.SECP256R1())
    encrypted = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(b"word")).decode()
    for text, words in ((self_signed("other")[0], "is not the key"), (encrypted, "encrypted"), ("x", "no private key")):
        assert words in services.refusal(with_tls(text)).message
