"""A service's front and replicas on each target."""

import json

import pytest

from skyiac.compiler.replicas import replica_plan
from skyiac.targets.ssh.compile.facts import Claim, PoolFacts
from tests.support import gcp
from tests.support.service_plans import INFRAS, Services, host, service_task

H100 = {"accelerators": "H100"}


@pytest.fixture
def services(tmp_path):
    return Services(tmp_path)


def replica(plan, number=1, template=0):
    return replica_plan(plan.service.templates[template], number, version=3, free_port=40000 + number)


def objects(plan):
    return {each["kind"]: each for each in plan.infrastructure["manifests"]}


@pytest.mark.parametrize("infra", INFRAS)
def test_the_front_is_small_beside_its_replicas_and_has_nothing_of_the_tasks(services, infra):
    work = {"setup": "pip install x", "workdir": ".", "envs": {"MODEL": "m"}, "secrets": {"KEY": "canary"}}
    front = services.compile(service_task(infra=infra, resources=H100, **work))
    first = replica(front)

    assert (front.placement.cloud, front.placement.region) == (first.placement.cloud, first.placement.region)
    assert (front.placement.accelerators, front.placement.num_nodes, front.ports) == (None, 1, (front.service.port,))
    assert (front.uploads, front.secrets, [job.builtin for job in front.jobs]) == ((), (), [True])
    assert (front.cost.comparable or 0) < 0.15
    assert (first.placement.accelerators, len(first.uploads), front.all_secrets) == ({"H100": 1}, 1, ("KEY",))
    assert (first.jobs[-1].setup, first.jobs[-1].restarts_always, first.recovery) == ("pip install x", True, "NONE")
    assert "canary" not in front.canonical()


@pytest.mark.parametrize("infra", INFRAS)
def test_each_replica_has_names_of_its_own(services, infra):
    front = services.compile(service_task(infra=infra, resources=H100), name="A_very.long-Name" * 5)
    first, last = replica(front), replica(front, 9_999_999)

    assert (first.name, first.replica.id, first.replica.version) == (f"{front.name}.1", 1, 3)
    assert first.jobs[-1].envs["SKYPILOT_SERVE_REPLICA_ID"] == "1"
    assert "rrrrrrr" not in first.canonical()  # What stands for the id in a template.
    renamed = json.dumps(first.infrastructure).replace(first.physical_name, last.physical_name)
    assert renamed == json.dumps(last.infrastructure)
    assert (first.infrastructure != last.infrastructure) == (infra not in ("local", "ssh/lab"))


@pytest.mark.parametrize("infra", [each for each in INFRAS if each != "local"])
def test_a_replica_opens_only_a_gateway_to_its_server(services, infra):
    first = replica(services.compile(service_task(infra=infra, resources=H100)))
    (port,), (gateway, server) = first.ports, first.jobs

    assert port == first.replica.port != 8000
    assert (gateway.run, gateway.secrets) == (f"service-gateway {port} 8000", ("SKYIAC_GATEWAY_IDENTITY",))
    assert (server.envs["SKYIAC_SERVICE_PORT"], server.secrets) == ("8000", ())


@pytest.mark.parametrize("infra", [each for each in INFRAS if each != "runpod"])
def test_a_replica_can_have_several_nodes(services, infra):
    front = services.compile(service_task(infra=infra, resources=H100, num_nodes=2))
    first = replica(front)
    assert (front.placement.num_nodes, first.placement.num_nodes, first.jobs[-1].num_nodes) == (1, 2, 2)
    assert front.service.max_at_once == (2 if infra in ("local", "ssh/lab") else None)


def test_on_gcp_only_the_fronts_tag_is_admitted_and_the_servers_port_is_denied(services):
    front = services.compile(service_task(num_nodes=2))
    (head,) = (each.inputs for each in gcp.declared(front).values() if each.token.endswith("Instance"))
    first = replica(front)
    declared = gcp.declared(first)
    rules = {name.removeprefix(f"{first.physical_name}-"): each.inputs for name, each in declared.items()}

    assert rules["allow-ports"]["allows"] == [{"protocol": "tcp", "ports": [str(first.replica.port)]}]
    assert "sourceRanges" not in rules["allow-ports"]
    assert set(rules["allow-ports"]["sourceTags"]) < set(head["tags"])
    assert not set(rules["allow-ports"]["sourceTags"]) & set(rules["head"]["tags"])
    assert rules["deny-server"]["denies"] == [{"protocol": "tcp", "ports": ["8000"]}]
    assert rules["allow-internal"]["priority"] < rules["deny-server"]["priority"] < 1000
    assert "serviceAccount" not in head


def test_on_nebius_the_gateway_is_open_only_inside_the_fronts_network(services):
    front = services.compile(service_task(infra="nebius", resources={"accelerators": "H200"}))
    near, far = (
        next(each for each in front.service.templates if (each.placement.region == front.placement.region) is is_near)
        for is_near in (True, False)
    )
    assert near.infrastructure["firewall"]["ports"] == [22]
    assert near.infrastructure["firewall"]["inner_port"] == near.replica.port
    assert far.infrastructure["firewall"]["ports"] == [22, far.replica.port]


def test_on_kubernetes_a_replica_has_a_network_policy_and_no_load_balancer(services):
    services.configure({"kubernetes": {"ports": "loadbalancer"}})
    front = services.compile(service_task(infra="k8s"))
    first = replica(front)
    policy, pod = objects(first)["NetworkPolicy"]["spec"], objects(first)["StatefulSet"]["spec"]["template"]

    assert objects(front)["Service"]["spec"]["type"] == "LoadBalancer"
    assert "LoadBalancer" not in json.dumps(first.infrastructure)
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert policy["ingress"] == [
        {"from": [{"podSelector": policy["podSelector"]}]},
        {"ports": [{"port": first.replica.port, "protocol": "TCP"}]},
    ]


def test_on_kubernetes_a_volume_that_one_node_mounts_is_refused(services, bench):
    bench.facts = services.facts
    bench.compile("{name: data, type: k8s-pvc, infra: k8s/a, size: 1Gi, config: {access_mode: ReadWriteOnce}}")
    task = service_task({"replicas": 1}, "k8s", volumes={"/data": "data"})
    assert services.refusal(task, volumes=bench.volumes).code == "volume-not-shareable"


def across(*infras):
    candidates = [{"infra": infra} for infra in infras]
    return service_task(infra=None, resources={**H100, "ordered": candidates, "max_hourly_cost": 50})


def test_replicas_can_be_in_other_clouds_than_the_front(services):
    front = services.compile(across("runpod/RO", "nebius", "gcp/us-central1/us-central1-a"))
    on_gcp = next(each for each in front.service.templates if each.placement.cloud == "gcp")

    assert (front.placement.cloud, front.service.clouds) == ("runpod", {"runpod", "nebius", "gcp"})
    opening = on_gcp.infrastructure["network"]["openings"][-1]
    assert (opening["ports"], opening["sources"]) == ([str(on_gcp.replica.port)], ["0.0.0.0/0"])
    assert all(each.replica.has_gateway for each in front.service.templates)


@pytest.mark.parametrize(
    ("infra", "config", "words"),
    [
        ("gcp", {"gcp": {"use_internal_ips": True}}, "only from their own network"),
        ("nebius", {"nebius": {"source_ranges": ["203.0.113.0/24"]}}, "`nebius.source_ranges`"),
        ("k8s", {"kubernetes": {"ports": "podip"}}, "needs a load balancer"),
        ("ssh/lab", {}, "only from that pool"),
        ("local", {}, "wholly or not at all"),
    ],
)
def test_no_replica_goes_where_the_front_could_not_reach_it(services, infra, config, words):
    services.configure(config)
    front = services.compile(across("runpod/RO", *[infra] * (infra != "local")))
    assert front.service.clouds == {"runpod"}

    refusal = services.refusal(across(infra), front)
    assert (refusal.code, words in refusal.message) == ("unreachable-replicas", True)


def test_on_this_machine_each_replica_is_told_a_free_port(services):
    front = services.compile(service_task(infra="local"))
    for number in (1, 2):
        own = replica(front, number)
        (server,) = own.jobs
        assert own.ports == (own.replica.port,) == (int(server.envs["SKYIAC_SERVICE_PORT"]),) == (40000 + number,)
    assert services.compile(service_task(infra="local"), name="other").service.port != front.service.port


def test_on_this_machine_a_fixed_port_allows_one_replica(services):
    fixed = {"infra": "local", "run": "serve --port 8000"}
    refusal = services.refusal(service_task({"replicas": 2}, **fixed))
    assert ("only one can listen on port 8000" in refusal.message, "SKYIAC_SERVICE_PORT" in refusal.hint) == (
        True,
        True,
    )

    front = services.compile(service_task({"replicas": 1}, **fixed))
    assert (front.service.max_at_once, replica(front).ports) == (1, (8000,))
    assert services.refusal(service_task({"load_balancer": {"port": 8000}}, **fixed)).code == "conflict"


@pytest.mark.parametrize("infra", ["local", "ssh/lab"])
def test_shared_hosts_bound_the_number_of_replicas(services, infra):
    assert "has room for 4" in services.refusal(service_task({"replicas": 5}, infra, H100)).message

    policy = {"min_replicas": 1, "max_replicas": 5, "target_qps_per_replica": 1}
    assert services.compile(service_task({"replica_policy": policy}, infra, H100)).service.max_at_once == 4
    assert "cannot grow to 5" in services.said("does-not-fit")


def test_a_pool_has_a_replica_on_each_host_and_its_own_replicas_take_no_room(services):
    task = service_task(infra="ssh/lab", resources=H100)
    front = services.compile(task)
    assert sorted(each.placement.details["hosts"] for each in front.service.templates) == [["a"], ["b"], ["c"], ["d"]]

    own, other = (Claim(name, "me", ("0",), 0, 0) for name in (replica(front).physical_name, "other"))
    services.facts["ssh"] = PoolFacts({"lab": [host("a", [own]), host("b", [other]), host("c"), host("d")]})
    edited = services.compile(task | {"run": "other"}, front)
    assert sorted(each.placement.details["hosts"] for each in edited.service.templates) == [["a"], ["c"], ["d"]]
