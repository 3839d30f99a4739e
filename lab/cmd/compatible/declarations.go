package main

import (
	"bytes"
	"context"
	"fmt"
	"go/ast"
	"go/format"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/txtar"
)

// A declaration is a top-level declaration, without comments or a function body.
type declaration struct {
	pkg  *packages.Package
	node ast.Decl
}

// declarations returns an archive of Go files that declare the exported names of a source tree, and whatever
// those refer to. Export data would be simpler, but only the version of the tools that wrote it can read it.
func declarations(ctx context.Context, source string) (*txtar.Archive, error) {
	loaded, err := load(ctx, source, packages.NeedSyntax|packages.NeedTypesInfo, "./...")
	if err != nil {
		return nil, err
	}
	index, needed := map[types.Object][]declaration{}, map[declaration]bool{}
	for _, pkg := range loaded {
		indexDeclarations(pkg, index)
	}
	var require func(types.Object)
	require = func(object types.Object) {
		for _, d := range index[object] {
			if !needed[d] {
				needed[d] = true
				for _, used := range d.uses() {
					require(used)
				}
			}
		}
	}
	for object := range index {
		if object.Exported() && importable(object.Pkg()) {
			require(object)
		}
	}
	files := map[string][]declaration{}
	for d := range needed {
		name := d.pkg.PkgPath + "/" + filepath.Base(d.pkg.Fset.File(d.node.Pos()).Name())
		files[name] = append(files[name], d)
	}
	archive := new(txtar.Archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text, err := printFile(files[name])
		if err != nil {
			return nil, err
		}
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: text})
	}
	return archive, nil
}

// indexDeclarations adds the declarations of each of a package's names. Those of a type include its exported methods.
func indexDeclarations(pkg *packages.Package, index map[types.Object][]declaration) {
	for _, file := range pkg.Syntax {
		for _, node := range file.Decls {
			within, objects := ast.Node(node), pkg.TypesInfo.Defs
			if function, isFunction := node.(*ast.FuncDecl); isFunction {
				function.Body = nil
				if function.Type.TypeParams != nil {
					function.Body = new(ast.BlockStmt) // a generic function must have one
				}
				if function.Recv != nil && function.Name.IsExported() {
					within, objects = function.Recv, pkg.TypesInfo.Uses
				}
			}
			for child := range ast.Preorder(within) {
				name, _ := child.(*ast.Ident)
				if object := objects[name]; object != nil && object.Parent() == pkg.Types.Scope() {
					index[object] = append(index[object], declaration{pkg, node})
				}
			}
		}
	}
}

func (d declaration) uses() (objects []types.Object) {
	for node := range ast.Preorder(d.node) {
		if name, isName := node.(*ast.Ident); isName {
			objects = append(objects, d.pkg.TypesInfo.Uses[name])
		}
	}
	return objects
}

func printFile(file []declaration) ([]byte, error) {
	slices.SortFunc(file, func(a, b declaration) int { return int(a.node.Pos() - b.node.Pos()) })
	imports := map[string]bool{}
	var body bytes.Buffer
	for _, d := range file {
		for _, object := range d.uses() {
			if name, isImport := object.(*types.PkgName); isImport {
				imports[fmt.Sprintf("import %s %q\n", name.Name(), name.Imported().Path())] = true
			}
		}
		// Without positions, the printer leaves no gaps where comments were.
		if err := format.Node(&body, token.NewFileSet(), d.node); err != nil {
			return nil, err
		}
		body.WriteByte('\n')
	}
	text := []byte("package " + file[0].pkg.Name + "\n")
	for _, line := range slices.Sorted(maps.Keys(imports)) {
		text = append(text, line...)
	}
	return append(text, body.Bytes()...), nil
}
