"""pack_images.py OUT.tar NAME[@UID]=LAYER.tar[,LAYER.tar]...

Writes one OCI archive of the images `localhost/NAME:1`, with no registry and no Docker.
"""

import hashlib
import io
import json
import sys
import tarfile
from pathlib import Path


def main(out, *images):
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": len(data)}

    def image(description):
        title, paths = description.split("=")
        name, _, user = title.partition("@")
        layers = [blob("layer.v1.tar", Path(path).read_bytes()) for path in paths.split(",")]
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Cmd": ["sleep", "2147483647"],
                "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", f"IMAGE_NAME={name}"],
                "User": user,
            },
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        manifest = {"schemaVersion": 2, "config": blob("config.v1+json", config), "layers": layers}
        return blob("manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": f"localhost/{name}:1"}}

    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [image(each) for each in images]}).encode()
    with tarfile.open(out, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
