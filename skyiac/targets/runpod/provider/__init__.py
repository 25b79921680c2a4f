"""RunPod's resources. It has no labels, so the name of each ends with the label of its stack."""

RESOURCES = {
    "skyiac:runpod:Pod": "skyiac.targets.runpod.provider.pod:Pod",
    "skyiac:runpod:NetworkVolume": "skyiac.targets.runpod.provider.volume:NetworkVolume",
}
