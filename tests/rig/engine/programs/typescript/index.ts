// Applies an inline program, which needs no language host.
import * as pulumi from "@pulumi/pulumi";
import { LocalWorkspace } from "@pulumi/pulumi/automation";

import * as skyiac from "./sdk";

async function program() {
  const data = new skyiac.Volume("data", { type: "local-dir", infra: "local" });
  const cluster = new skyiac.Cluster("train", {
    infra: "local",
    numNodes: 1,
    volumes: { "~/data": data },
    envs: { STORED_IN: data.handle["path"] },
    secrets: { TOKEN: pulumi.secret(process.env.TOKEN ?? "") },
    run: 'echo "${#TOKEN} $STORED_IN" | tee ~/data/result',
    allowLoss: true,
  });
  const jobs: pulumi.Output<number[]> = cluster.jobIds;
  return { jobs, path: data.handle["path"], connection: cluster.connection };
}

// These are only type-checked.
export function serve(): pulumi.Output<string> {
  return new skyiac.Service("web", { task: "web.yaml", envs: { MODEL: pulumi.output("small") } }).endpoint;
}

export function misuse(cluster: skyiac.Cluster) {
  // @ts-expect-error: what decides the plan cannot be an output
  new skyiac.Cluster("a", { numNodes: pulumi.output(2) });
  // @ts-expect-error: only a volume can be mounted
  new skyiac.Cluster("b", { volumes: { "~/data": cluster } });
}

async function main() {
  const stack = await LocalWorkspace.createStack({ projectName: "typescript", stackName: "dev", program }, { workDir: "." });
  await stack.preview();
  await stack.up();
  await stack.preview({ expectNoChanges: true });
}

main();
