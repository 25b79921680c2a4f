"""RunPod's resources. It has no labels, so the name of each ends with the label of its stack."""
