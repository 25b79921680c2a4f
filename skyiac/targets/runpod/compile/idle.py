"""Autodown on RunPod. A pod stops itself, with the pod-scoped key that RunPod gives it."""

from skyiac.compiler.plan import IdleScripts, Plan
from skyiac.targets.common.compile.console import PRINT_STATUS, print_queue, run_python
from skyiac.targets.runpod.compile.layout import ENVIRONMENT

QUEUE_PREFIX = "skyiac-queue"

# RunPod promises that the key works with `runpodctl`, which it puts in each pod. That has had two syntaxes.
_STOP = f"""\
import os, sys, urllib.request
with open("{ENVIRONMENT}", errors="replace") as file:
    env = dict(each.split("=", 1) for each in file.read().split("\\0") if "=" in each)
base = env.get("RUNPOD_API_BASE_URL", "https://api.runpod.io").rstrip("/")
request = urllib.request.Request(base + "/v2/pods/" + env["RUNPOD_POD_ID"] + "/action", b'{{"action": "stop"}}')
request.add_header("Authorization", "Bearer " + env["RUNPOD_API_KEY"])
request.add_header("Content-Type", "application/json")
request.add_header("User-Agent", "skyiac")
try:
    urllib.request.urlopen(request, timeout=60)
except OSError as error:
    print("RunPod did not stop the pod:", error, file=sys.stderr, flush=True)
    os.execve("/bin/sh", ["sh", "-c", 'runpodctl pod stop "$0" || runpodctl stop pod "$0"', env["RUNPOD_POD_ID"]], env)
"""


def why_no_autostop(plan: Plan) -> str | None:
    is_removed = plan.autostop and plan.autostop.down
    return None if is_removed else "a RunPod pod that stops loses its disk, which only autodown (`--down`) allows"


def idle_scripts(plan: Plan) -> IdleScripts | None:
    if not plan.autostop:
        return None
    # What process 1 prints is the pod's log, which is all that outlasts the stop. Only its end can be read, so the
    # status report follows the queue.
    last_words = f"{{ {print_queue(QUEUE_PREFIX)} || :; {PRINT_STATUS}; }} >>/proc/1/fd/1 || :"
    return IdleScripts(mark=f"{PRINT_STATUS} >>/proc/1/fd/1", halt=f"{last_words}\n{run_python(_STOP)}")
