"""Short ways to write down a service, and what its front reports."""

from dataclasses import replace

from skyiac.client.service.messages import FrontReport, LoadSample, ReplicaHealth
from skyiac.lifecycle.service.model import ClusterState, Replica, Rollout, Service
from skyiac.lifecycle.service.reconcile import reconcile
from skyiac.state.service_summary import Scaling, ServiceSummary, Template

NOW, LONG = 100_000, 5000
VM = Template("gcp/on-demand")
ZONES = tuple(Template(f"gcp/{zone}", use_spot=True) for zone in "abcd")


def spec(least=1, most=None, templates=(VM,), **keys):
    scaling = {name: keys.pop(name) for name in list(keys) if name in Scaling.__annotations__}
    return ServiceSummary(8000, templates, Scaling(least, least if most is None else most, **scaling), **keys)


def ready(number, version=1, traffic="active", *, place=VM, since=LONG, **health):
    replica = Replica(number, version, place, ClusterState.RUNNING, has_address=True)
    return replica, replace(ReplicaHealth(traffic, since, True, True, since), **health)


def failing(number, seconds, version=1, traffic="active", **keys):
    return ready(number, version, traffic, is_ready=False, unchanged_for=seconds, problem="status 500", **keys)


def starting(number, version=1, traffic="active", *, seconds=60, probed_for=None, place=VM, **keys):
    replica = Replica(number, version, place, ClusterState.RUNNING, has_address=True, running_for=seconds)
    probed_for = seconds if probed_for is None else probed_for
    return replace(replica, **keys), ReplicaHealth(traffic, probed_for, False, False, probed_for, problem="refused")


def cluster(number, state, version=1, place=VM, **keys):
    return Replica(number, version, place, ClusterState[state], **keys), None


def unrouted(pair):
    return pair[0], None


def history(*stretches):
    """Each stretch is seconds, requests a second and perhaps requests in flight, oldest first."""
    loads = [(qps, sum(rest)) for seconds, qps, *rest in stretches for _ in range(seconds // 10)]
    return tuple(
        LoadSample(10 * (len(loads) - 1 - index), 10, round(qps * 10), in_flight)
        for index, (qps, in_flight) in enumerate(loads)
    )


def situation(wanted, *pairs, load=(), waiting=0, problem=None, **rollout):
    replicas = tuple(replica for replica, _ in pairs)
    usual = Rollout(1, is_proven=True, last_id=max((each.id for each in replicas), default=0), resized_at=NOW - LONG)
    stored = replace(usual, **{"size": wanted.scaling.min_replicas, **rollout})
    health = {replica.id: health for replica, health in pairs if health}
    return Service(wanted, stored, replicas), FrontReport("revision", health, load, waiting, problem)


def decide(wanted, *pairs, is_silent=False, now=NOW, **keys):
    service, front = situation(wanted, *pairs, **keys)
    return reconcile(service, None if is_silent else front, now)


def added(changes):
    return [each.id for each in changes.add]


def draining(changes):
    return sorted(number for number, traffic in changes.routes.items() if traffic == "draining")
