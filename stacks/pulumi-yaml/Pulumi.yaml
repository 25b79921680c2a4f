name: trainer-yaml
description: A cluster and a volume from skyiac, in Pulumi YAML.
runtime: yaml

config:
  hfToken: {type: string, secret: true}

resources:
  checkpoints:
    type: skyiac:Volume
    properties: {type: local-dir, infra: local}

  trainer:
    type: skyiac:Cluster
    properties:
      infra: local
      numNodes: 2
      volumes:
        ~/checkpoints: ${checkpoints}
      # Envs and secrets may be the outputs of other resources.
      envs:
        EPOCHS: 3
        STORED_IN: ${checkpoints.handle["path"]}
      secrets:
        HF_TOKEN: ${hfToken}
      run: |
        echo "rank $SKYPILOT_NODE_RANK trains for $EPOCHS epochs, and writes to $STORED_IN"
        echo "a token of $(printf %s "$HF_TOKEN" | wc -c) bytes" > ~/checkpoints/rank-$SKYPILOT_NODE_RANK

outputs:
  cluster: ${trainer.clusterName}
  jobIds: ${trainer.jobIds}
  checkpoints: ${checkpoints.handle["path"]}
  connection: ${trainer.connection}
