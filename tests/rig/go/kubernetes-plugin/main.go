// The real Pulumi Kubernetes plugin, for machines that cannot download it.
//
// Upstream's own main package embeds generated files that its module lacks. They serve only `pulumi package`,
// `convert` and `import`, so empty ones do.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

var version string // set by the linker, to that of the Python SDK

func main() {
	provider.Serve("kubernetes", version, []byte("{}"), nil)
}
