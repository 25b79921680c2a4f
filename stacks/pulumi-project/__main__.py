import pulumi

from skyiac.components import Cluster, Volume

config = pulumi.Config()

checkpoints = Volume("checkpoints", type="local-dir", infra="local", size="1Gi")

cluster = Cluster(
    "trainer",
    infra="local",
    num_nodes=config.require_int("nodes"),
    volumes={"~/checkpoints": checkpoints},
    # Envs and secrets may be the outputs of other resources.
    envs={"STAGE": pulumi.get_stack(), "STORED_IN": checkpoints.handle["path"]},
    secrets={"HF_TOKEN": config.get_secret("hf_token") or ""},
    run='echo "$STAGE: rank $SKYPILOT_NODE_RANK writes to $STORED_IN" | tee ~/checkpoints/rank-$SKYPILOT_NODE_RANK',
)

pulumi.export("head_ip", cluster.head_ip)
pulumi.export("job_ids", cluster.job_ids)
pulumi.export("checkpoints", checkpoints.handle["path"])
pulumi.export("connection", cluster.connection)  # For `skyiac.connect`.
