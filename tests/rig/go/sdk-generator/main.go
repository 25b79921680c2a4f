// Writes the SDK of a package's schema: sdk-generator nodejs|go DIRECTORY <schema.json
//
// `pulumi package gen-sdk` calls the same generators through language hosts, which the rig does not have.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"

	gogen "github.com/pulumi/pulumi/pkg/v3/codegen/go"
	"github.com/pulumi/pulumi/pkg/v3/codegen/nodejs"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
)

var tool string

func main() {
	var spec schema.PackageSpec
	check(json.NewDecoder(os.Stdin).Decode(&spec))
	pkg, diagnostics, err := schema.BindSpec(spec, schema.NewNullLoader(), schema.ValidationOptions{})
	check(err)
	if len(diagnostics) > 0 {
		log.Fatal(diagnostics.Errs(), diagnostics)
	}

	var files map[string][]byte
	if os.Args[1] == "go" {
		files, err = gogen.GeneratePackage(tool, pkg, nil)
	} else {
		files, err = nodejs.GeneratePackage(tool, pkg, nil, nil, false, nil)
	}
	check(err)
	for name, content := range files {
		path := filepath.Join(os.Args[2], name)
		check(os.MkdirAll(filepath.Dir(path), 0o755))
		check(os.WriteFile(path, content, 0o644))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
