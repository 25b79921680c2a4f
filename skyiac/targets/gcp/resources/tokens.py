"""The type tokens of the `skyiac` plugin's resources for GCP."""

SWITCH = "skyiac:gcp:Switch"
TPU_SWITCH = "skyiac:gcp:TpuSwitch"
LEASE = "skyiac:gcp:Lease"
