"""Brings a cluster up through Pulumi's Automation API, runs a sweep on its queue, and takes it down.

It needs `pulumi` on PATH, and a backend to be logged in to.
"""

import sys

import pulumi
from pulumi import automation

import skyiac
from skyiac.components import Cluster

RATES = ["0.01", "0.1", "0.3"]
DESCEND = """python -c "
x = 5
for _ in range(20): x -= $RATE * 2 * x
print(f'rate $RATE: loss {x * x:.6f}')"
"""


def program() -> None:
    pulumi.export("connection", Cluster("sweep", infra="local").connection)


def main() -> None:
    stack = automation.create_or_select_stack("sweep", project_name="sweeps", program=program)
    try:
        outputs = stack.up().outputs
        with skyiac.connect(outputs["connection"].value) as queue:
            ids = queue.submit_many([skyiac.JobSpec(DESCEND, envs={"RATE": rate}) for rate in RATES])
            for job in queue.wait(ids):
                sys.stdout.buffer.writelines(queue.logs(job.id))
    finally:
        # Selected without its program, which engines before 3.181 cannot take for a destroy.
        automation.select_stack("sweep", work_dir=stack.workspace.work_dir).destroy(remove=True)


if __name__ == "__main__":
    main()
