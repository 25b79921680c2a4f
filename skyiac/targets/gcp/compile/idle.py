"""Autostop on Compute Engine. The status report is a guest attribute, which a VM needs no permission to write."""

import shlex

from skyiac.compiler.plan import HOURS_PER_MONTH, IdleScripts, Plan
from skyiac.targets.common.compile.vm.idle import POWER_OFF, what_powering_off_leaves
from skyiac.targets.gcp.compile.layout import ClusterLayout, NodeLayout

STATUS_NAMESPACE, STATUS_KEY = "skyiac", "mark"
STOP_URL_KEY = "skyiac-stop-url"
"""The key of a TPU's metadata that holds the URL at which it stops itself."""

# Google allows a VM ten requests a minute, hence the pause.
_PUT = f"""\
import http.client, os, sys, time
server = http.client.HTTPConnection("metadata.google.internal", timeout=10)
path = "/computeMetadata/v1/instance/guest-attributes/{STATUS_NAMESPACE}/{STATUS_KEY}"
server.request("PUT", path, os.environ["SKYIAC_MARK"], {{"Metadata-Flavor": "Google"}})
reply = server.getresponse()
time.sleep(6)
sys.exit(reply.read().decode() or reply.reason if reply.status != 200 else 0)
"""
# A TPU VM bills on when it is only powered off, so it asks Google to stop it, as its service account.
_STOP_TPU = f"""\
import http.client, json, os, urllib.request
def told(what):
    server = http.client.HTTPConnection("metadata.google.internal", timeout=10)
    server.request("GET", "/computeMetadata/v1/instance/" + what, None, {{"Metadata-Flavor": "Google"}})
    return server.getresponse().read().decode()
token = json.loads(told("service-accounts/default/token"))["access_token"]
headers = {{"Authorization": "Bearer " + token, "Content-Type": "application/json"}}
os.sync()
urllib.request.urlopen(urllib.request.Request(told("attributes/{STOP_URL_KEY}"), b"{{}}", headers), timeout=60)
"""


def why_not_stoppable(plan: Plan) -> str | None:
    is_spot_tpu = plan.placement.use_spot and _node_of(plan).tpu_runtime
    return "Google cannot restart a spot TPU, and it bills on when it is powered off" if is_spot_tpu else None


def idle_scripts(plan: Plan) -> IdleScripts | None:
    if not (plan.autostop or plan.placement.use_spot):
        return None
    if _node_of(plan).tpu_runtime:
        return IdleScripts(mark=_python(_PUT), halt=_python(_STOP_TPU))
    return IdleScripts(mark=_python(_PUT), halt=POWER_OFF, halts_without_head=plan.placement.use_spot)


def what_halting_leaves(plan: Plan) -> str:
    node = _node_of(plan)
    if node.tpu_runtime:
        monthly = (plan.cost.while_stopped or 0) * HOURS_PER_MONTH
        how = "its TPUs stop themselves, for which their service account needs the permission tpu.nodes.stop"
        return f"{how}; they stay and bill ${monthly:,.2f} a month"
    return "".join(f"{path} is wiped, " for path in node.instance_disks) + what_powering_off_leaves(plan)


def _node_of(plan: Plan) -> NodeLayout:
    return ClusterLayout.model_validate(plan.infrastructure).node


def _python(program: str) -> str:
    return f'"$SKYIAC_PYTHON" -I -S -c {shlex.quote(program)}'
