"""The owner label of a component in a user's own Pulumi program, which has no place to keep a random one."""

import hashlib
import json


def program_label(organization: str, project: str, stack: str, component: str) -> str:
    return hashlib.sha256(json.dumps([organization, project, stack, component]).encode()).hexdigest()[:12]
