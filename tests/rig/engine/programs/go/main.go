// Applies an inline program, which needs no language host.
package main

import (
	"context"
	"log"
	"os"

	"example.com/pulumi-skyiac/sdk/go/skyiac"
	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/auto/optpreview"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

func program(ctx *pulumi.Context) error {
	data, err := skyiac.NewVolume(ctx, "data", &skyiac.VolumeArgs{Type: new("local-dir"), Infra: new("local")})
	if err != nil {
		return err
	}
	path := data.Handle.ApplyT(func(handle map[string]any) string { return handle["path"].(string) }).(pulumi.StringOutput)
	cluster, err := skyiac.NewCluster(ctx, "train", &skyiac.ClusterArgs{
		Infra:     new("local"),
		NumNodes:  new(1),
		Volumes:   map[string]*skyiac.Volume{"~/data": data},
		Envs:      map[string]pulumi.StringInput{"STORED_IN": path},
		Secrets:   map[string]pulumi.StringInput{"TOKEN": pulumi.ToSecret(os.Getenv("TOKEN")).(pulumi.StringOutput)},
		Run:       new(`echo "${#TOKEN} $STORED_IN" | tee ~/data/result`),
		AllowLoss: new(true),
	})
	if err != nil {
		return err
	}
	ctx.Export("jobs", cluster.JobIds)
	ctx.Export("path", path)
	ctx.Export("connection", cluster.Connection)
	return nil
}

func main() {
	ctx := context.Background()
	stack, err := auto.NewStackInlineSource(ctx, "dev", "go", program, auto.WorkDir("."))
	check(err)
	_, err = stack.Preview(ctx)
	check(err)
	_, err = stack.Up(ctx)
	check(err)
	_, err = stack.Preview(ctx, optpreview.ExpectNoChanges())
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
