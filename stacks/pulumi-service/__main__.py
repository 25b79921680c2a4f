"""Serves `site/`. After an edit there, `pulumi up` moves the traffic to new replicas.

curl $(pulumi stack output endpoint) -H "Authorization: Bearer $(pulumi stack output token --show-secrets)"
"""

import pulumi

from skyiac.components import Service

service = Service(
    "web",
    task={
        "service": {"readiness_probe": "/", "replicas": pulumi.Config().require_int("replicas")},
        "resources": {"infra": "local", "ports": 8000},
        "workdir": "site",
        "run": 'python3 -m http.server --bind 127.0.0.1 "$SKYIAC_SERVICE_PORT"',
    },
)

pulumi.export("endpoint", service.endpoint)
pulumi.export("token", service.token)
