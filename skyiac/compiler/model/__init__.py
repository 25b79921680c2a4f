"""The file formats as frozen models. Each model parses its keys, documents them and gives their JSON Schema."""
