"""RunPod: pods on its Secure Cloud, and network volumes."""
