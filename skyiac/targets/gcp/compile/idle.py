"""Autostop on Compute Engine. The status report is a guest attribute, which a VM needs no permission to write."""

from skyiac.compiler.plan import HOURS_PER_MONTH, IdleScripts, Plan
from skyiac.targets.common.compile.console import run_python
from skyiac.targets.common.compile.vm.idle import power_off_scripts, what_powering_off_leaves
from skyiac.targets.gcp.compile import tpu_halt
from skyiac.targets.gcp.compile.layout import ClusterLayout, NodeLayout

STATUS_NAMESPACE, STATUS_KEY = "skyiac", "mark"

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
# A request hangs until the value differs from the one with that ETag. Only a change counts, so that a value which
# outlived a restart of the VM could not keep it from running jobs.
_AWAIT_PREEMPTION = """\
import http.client, time
etag, was_running = "0", False
while True:
    server = http.client.HTTPConnection("metadata.google.internal", timeout=3660)
    query = "?wait_for_change=true&timeout_sec=3600&last_etag=" + etag
    server.request("GET", "/computeMetadata/v1/instance/preempted" + query, None, {"Metadata-Flavor": "Google"})
    reply = server.getresponse()
    value = reply.read().strip() if reply.status == 200 else None
    if value == b"TRUE" and was_running:
        break
    was_running |= value == b"FALSE"
    etag = reply.getheader("ETag", etag)
    time.sleep(1)
"""


def why_not_stoppable(plan: Plan) -> str | None:
    is_spot_tpu = plan.placement.use_spot and _node_of(plan).tpu_runtime
    return "Google cannot restart a spot TPU, and it bills on when it is powered off" if is_spot_tpu else None


def why_no_autostop(plan: Plan) -> str | None:
    why, is_removed = why_not_stoppable(plan), plan.autostop and plan.autostop.down
    return f"{why}, so only autodown (`--down`) can be had" if why and not is_removed else None


def idle_scripts(plan: Plan) -> IdleScripts | None:
    node, is_spot = _node_of(plan), plan.placement.use_spot
    if node.tpu_runtime:
        if not (plan.autostop or is_spot):
            return None
        if plan.autostop and is_spot:
            return IdleScripts(
                mark=run_python(_PUT),
                halt=tpu_halt.DELETE,
                halts_without_head=True,
                halts_when_stalled=True,
                wipes_disks=True,
                deletes_nodes=True,
            )
        return IdleScripts(mark=run_python(_PUT), halt=tpu_halt.STOP, halts_when_stalled=plan.autostop is not None)
    scripts = power_off_scripts(plan, run_python(_PUT), wipes_disks=bool(node.instance_disks))
    if scripts and is_spot:
        return scripts.model_copy(update={"await_preemption": f"exec {run_python(_AWAIT_PREEMPTION)}"})
    return scripts


def what_halting_leaves(plan: Plan) -> str:
    node = _node_of(plan)
    if node.tpu_runtime and plan.placement.use_spot:
        needs = "their service account needs tpu.nodes.delete and logging.logEntries.create"
        return f"its TPUs write their logs to Cloud Logging and delete themselves, for which {needs}; the rest stays"
    if node.tpu_runtime:
        monthly = (plan.cost.while_stopped or 0) * HOURS_PER_MONTH
        how = "its TPUs stop themselves, for which their service account needs the permission tpu.nodes.stop"
        return f"{how}; they stay and bill ${monthly:,.2f} a month"
    return "".join(f"{path} is wiped, " for path in node.instance_disks) + what_powering_off_leaves(plan)


def _node_of(plan: Plan) -> NodeLayout:
    return ClusterLayout.model_validate(plan.infrastructure).node
