"""Autostop for a cloud's VM, which powers itself off."""

from skyiac.compiler.plan import HOURS_PER_MONTH, Plan

POWER_OFF = "sudo -n systemctl poweroff"
"""The command needs no permission in the cloud, so the node holds none that a job could use."""


def what_powering_off_leaves(plan: Plan) -> str:
    hourly = plan.cost.while_stopped
    cost = "still bill" if hourly is None else f"bill ${hourly * HOURS_PER_MONTH:,.2f} a month"
    return f"its VMs power off, and their disks stay and {cost}"
