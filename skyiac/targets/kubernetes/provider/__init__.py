"""Plugin resources that a Kubernetes stack needs beside the objects that the official plugin manages."""
