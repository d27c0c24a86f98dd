// Portable type-checks Cordon, with its tests, for each OS/ARCH that it is given.
// `go vet` would first compile every library for that platform, which takes minutes.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	status := 0
	for _, platform := range os.Args[1:] {
		for _, fault := range check(platform) {
			fmt.Fprintf(os.Stderr, "%s: %v\n", platform, fault)
			status = 1
		}
	}
	os.Exit(status)
}

func check(platform string) (faults []error) {
	root, err := os.Getwd()
	if err != nil {
		return []error{err}
	}
	system, arch, _ := strings.Cut(platform, "/")
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo, Tests: true, Env: append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"),
		ParseFile: func(set *token.FileSet, name string, source []byte) (*ast.File, error) {
			file, err := parser.ParseFile(set, name, source, parser.SkipObjectResolution)
			if err == nil && !strings.HasPrefix(name, root+"/") { // of a library, only the declarations matter
				for _, declaration := range file.Decls {
					if function, is := declaration.(*ast.FuncDecl); is {
						function.Body = nil
					}
				}
			}
			return file, err
		},
	}, "./...")
	if err != nil {
		return []error{err}
	} else if len(loaded) == 0 {
		return []error{fmt.Errorf("%s has no packages", root)}
	}
	for _, p := range loaded {
		for _, fault := range p.Errors {
			if !strings.HasSuffix(p.ID, ".test") { // generated, and outside the tree
				faults = append(faults, fault)
			}
		}
	}
	return faults
}
