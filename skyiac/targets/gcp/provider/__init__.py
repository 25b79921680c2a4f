"""What Google's provider cannot do to the VMs that it made."""

RESOURCES = {
    "skyiac:gcp:Switch": "skyiac.targets.gcp.provider.switches:Switch",
    "skyiac:gcp:TpuSwitch": "skyiac.targets.gcp.provider.switches:TpuSwitch",
    "skyiac:gcp:Lease": "skyiac.targets.gcp.provider.lease:Lease",
}
