"""Autostop on Kubernetes: the head scales its own StatefulSet to zero, with an account that may do little else."""

import json

from skyiac.compiler.plan import IdleScripts, Plan
from skyiac.targets.common.compile.console import print_queue, run_python
from skyiac.targets.kubernetes.compile import startup
from skyiac.targets.kubernetes.compile.sections import Manifest, Workload, workload_in

STATUS_KEY, QUEUE_KEY = "mark", "queue"
TOKEN_TYPE = "kubernetes.io/service-account-token"
_RBAC = "rbac.authorization.k8s.io"
_MOST_QUEUE_BYTES = 750_000
"""As lines of Base64, these fit in the 1 MiB of a ConfigMap."""
# An image need not have curl. A proxy is left out, since `pod_config` may set one that is meant for the internet.
_PATCH = f"""\
import http.client, json, os, ssl, sys
path, body = sys.argv[1], json.loads(sys.argv[2])
if "{QUEUE_KEY}" in body.get("data", ()):
    body["data"]["{QUEUE_KEY}"] = sys.stdin.read()
elif "data" in body:
    body["data"]["{STATUS_KEY}"] = os.environ["SKYIAC_MARK"]
server = http.client.HTTPSConnection(
    os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"]), timeout=20,
    context=ssl.create_default_context(cafile="{startup.IDLE_DIRECTORY}/ca.crt"),
)
login = "Bearer " + open("{startup.IDLE_DIRECTORY}/token").read()
headers = {{"Authorization": login, "Content-Type": "application/merge-patch+json"}}
server.request("PATCH", path, json.dumps(body), headers)
reply = server.getresponse()
sys.exit(reply.read().decode() if reply.status != 200 else 0)
"""


def idle_name(name: str) -> str:
    """Return the name of each object that autostop adds to the cluster whose StatefulSet is called `name`."""
    return f"{name}-idle"


def idle_scripts(plan: Plan) -> IdleScripts | None:
    if plan.autostop is None:
        return None
    workload = workload_in(plan)
    namespace = f"namespaces/{workload.namespace}"
    config_map = f"/api/v1/{namespace}/configmaps/{idle_name(workload.name)}"
    mark = run_python(_PATCH, config_map, '{"data": {}}')
    stateful_set = f"/apis/apps/v1/{namespace}/statefulsets/{workload.name}"
    scale = run_python(_PATCH, f"{stateful_set}/scale", '{"spec": {"replicas": 0}}')
    # The token may have reached a running pod only just now, so the status report is stored again.
    steps = ['[ "$SKYIAC_RANK" = 0 ] || exit 0', f"{mark} || :"]
    if workload.disk is None:  # The queue and the logs end with the pod, and so does the pod's own log.
        store = run_python(_PATCH, config_map, json.dumps({"data": {QUEUE_KEY: ""}}))
        steps.append(f"{print_queue(QUEUE_KEY)} {_MOST_QUEUE_BYTES} | {store} || :")
    halt = "\n".join([*steps, scale])
    return IdleScripts(
        mark=mark, halt=halt, is_mark_lasting=True, halts_when_stalled=True, wipes_disks=workload.disk is None
    )


def workload_with_autostop(plan: Plan) -> Workload:
    """Return the plan's workload, with the objects that its autostop needs placed first."""
    workload = workload_in(plan)
    added = _objects(workload) if plan.autostop else ()
    return workload.model_copy(update={"manifests": (*added, *workload.manifests)})


def _objects(workload: Workload) -> tuple[Manifest, ...]:
    """Return the objects for autostop.

    It has its own account, whose token comes in a Secret, so that setting it replaces no pod.
    """
    name = idle_name(workload.name)
    metadata = next(each for each in workload.manifests if each["kind"] == "ConfigMap")["metadata"] | {"name": name}
    of_account = metadata.get("annotations", {}) | {"kubernetes.io/service-account.name": name}
    rules = [
        {"apiGroups": ["apps"], "resources": ["statefulsets/scale"], "resourceNames": [workload.name]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name]},
    ]
    core, rbac = ({"apiVersion": version, "metadata": metadata} for version in ("v1", f"{_RBAC}/v1"))
    return (
        core | {"kind": "ServiceAccount", "automountServiceAccountToken": False},
        core | {"kind": "Secret", "type": TOKEN_TYPE, "metadata": metadata | {"annotations": of_account}},
        core | {"kind": "ConfigMap"},
        rbac | {"kind": "Role", "rules": [rule | {"verbs": ["patch"]} for rule in rules]},
        rbac
        | {
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": workload.namespace}],
        },
    )
