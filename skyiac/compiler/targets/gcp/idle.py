"""Autostop on Compute Engine. The mark is a guest attribute, which a VM may write with no permission at all."""

import shlex

from skyiac.compiler.plan import IdleScripts, Plan
from skyiac.compiler.targets.gcp.layout import ClusterLayout
from skyiac.compiler.vm.idle import POWER_OFF

MARK_NAMESPACE, MARK_KEY = "skyiac", "mark"

# Google allows a VM ten requests a minute, hence the pause.
_PUT = f"""\
import http.client, os, sys, time
server = http.client.HTTPConnection("metadata.google.internal", timeout=10)
path = "/computeMetadata/v1/instance/guest-attributes/{MARK_NAMESPACE}/{MARK_KEY}"
server.request("PUT", path, os.environ["SKYIAC_MARK"], {{"Metadata-Flavor": "Google"}})
reply = server.getresponse()
time.sleep(6)
sys.exit(reply.read().decode() or reply.reason if reply.status != 200 else 0)
"""


def why_no_autostop(plan: Plan) -> str | None:
    is_tpu = ClusterLayout.model_validate(plan.infrastructure).node.tpu_runtime
    return "a TPU VM goes on billing when it is powered off" if is_tpu else None


def idle_scripts(plan: Plan) -> IdleScripts | None:
    if why_no_autostop(plan) or not (plan.autostop or plan.placement.use_spot):
        return None
    return IdleScripts(mark=f'"$SKYIAC_PYTHON" -I -S -c {shlex.quote(_PUT)}', halt=POWER_OFF)
