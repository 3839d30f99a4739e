package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const (
	referencePath = "docs/reference.md"
	generatedMark = "<!-- `make generate` writes all that follows. -->\n"
)

// reference checks the part of the page above generatedMark, and regenerates the rest.
func reference(ctx context.Context) (files, error) {
	old, err := os.ReadFile(referencePath)
	if err != nil {
		return nil, err
	}
	written, _, _ := strings.Cut(string(old), generatedMark)
	page := bytes.NewBufferString(written + generatedMark)
	err = errors.Join(checkAnnotations(written), writeFlags(ctx, page), writeValues(page), writeResources(page))
	return files{referencePath: page.Bytes()}, err
}

// checkAnnotations requires a row for each key in the blocks of api/keys.go that are for users.
func checkAnnotations(page string) error {
	file, err := parser.ParseFile(token.NewFileSet(), "api/keys.go", nil, parser.ParseComments)
	if err != nil {
		return err
	}
	var keys, rows []string
	for _, declaration := range file.Decls {
		if block, ok := declaration.(*ast.GenDecl); ok && strings.HasPrefix(block.Doc.Text(), "What users write") {
			for node := range ast.Preorder(block) {
				if literal, ok := node.(*ast.BasicLit); ok {
					keys = append(keys, strings.Trim(literal.Value, `"`))
				}
			}
		}
	}
	for line := range strings.Lines(page) {
		if key, _, _ := strings.Cut(strings.TrimPrefix(line, "| `"), "`"); strings.HasPrefix(line, "| `") && strings.Contains(key, "/") {
			rows = append(rows, key)
		}
	}
	slices.Sort(keys)
	slices.Sort(rows)
	if !slices.Equal(keys, rows) {
		return fmt.Errorf("%s describes the annotations\n  %v\nbut api/keys.go has\n  %v", referencePath, rows, keys)
	}
	return nil
}

func writeFlags(ctx context.Context, page *bytes.Buffer) error {
	binary, err := tools.Tailbridge(ctx)
	if err != nil {
		return err
	}
	page.WriteString("\n## Command line\n\n`serve` is the default command, so `tailbridge --mode=operator` is enough. A variable in brackets sets the same thing as its flag.\n")
	for _, command := range []string{"serve", "status", "doctor", "cleanup"} {
		cmd := exec.CommandContext(ctx, binary, command, "--help")
		cmd.Env = []string{"COLUMNS=400"} // one line for each flag
		help, err := process.Output(cmd)
		if err != nil {
			return err
		}
		usage, _, _ := strings.Cut(strings.TrimPrefix(help, "Usage: "), " [flags]")
		fmt.Fprintf(page, "\n### `%s`\n\n| Flag | Meaning |\n|---|---|\n", usage)
		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for line := range strings.Lines(flags) {
			switch flag, meaning, _ := strings.Cut(strings.TrimSpace(line), "  "); {
			case flag == "" || flag == "-h, --help":
			case flag[0] == '-':
				writeRow(page, "`"+flag+"`", meaning)
			default:
				writeRow(page, "**"+flag+"**", "")
			}
		}
	}
	return nil
}

func writeRow(page *bytes.Buffer, cells ...string) {
	for _, cell := range cells {
		page.WriteString("| " + strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`) + " ")
	}
	page.WriteString("|\n")
}

func writeValues(page *bytes.Buffer) error {
	values, err := chartValues()
	page.WriteString("\n## Chart values\n\n| Value | Default | Meaning |\n|---|---|---|\n")
	for _, value := range values {
		writeRow(page, "`"+value.path+"`", "`"+value.preset+"`", value.meaning)
	}
	return err
}

func writeResources(page *bytes.Buffer) error {
	paths, err := filepath.Glob("deploy/crds/*.yaml")
	if err != nil {
		return err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var definition apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(text, &definition); err != nil {
			return err
		}
		schema := definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", definition.Spec.Names.Kind, schema.Description)
		writeFieldRows(page, "spec", schema.Properties["spec"])
		writeFieldRows(page, "status", schema.Properties["status"])
	}
	return nil
}

// kubernetesFields have types that Kubernetes documents.
var kubernetesFields = []string{"affinity", "conditions", "dnsConfig", "imagePullSecrets", "resources", "securityContext", "tolerations", "topologySpreadConstraints"}

func writeFieldRows(page *bytes.Buffer, path string, object apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(object.Properties)) {
		field := object.Properties[name]
		kind := typeOf(field)
		if slices.Contains(object.Required, name) {
			kind += ", required"
		}
		writeRow(page, "`"+path+"."+name+"`", kind, field.Description)
		switch {
		case slices.Contains(kubernetesFields, name):
		case field.Items != nil:
			writeFieldRows(page, path+"."+name+"[]", *field.Items.Schema)
		default:
			writeFieldRows(page, path+"."+name, field)
		}
	}
}

func typeOf(field apiextensionsv1.JSONSchemaProps) string {
	var values []string
	for _, value := range field.Enum {
		values = append(values, "`"+strings.Trim(string(value.Raw), `"`)+"`")
	}
	switch {
	case len(values) > 0:
		return strings.Join(values, ", ")
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema) + "s"
	case field.AdditionalProperties != nil:
		return "map"
	}
	return field.Type
}
