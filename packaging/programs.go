package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// goCommand runs Go with none of the caller's settings that would change a program's bytes.
// An empty variable would give way to `go env -w`, so each has a value.
func goCommand(system, arch string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOFLAGS=-mod=readonly", "GOWORK=off",
		"GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off")
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", args[0], err)
	}
	return string(out), nil
}

// compile returns every program under cmd.
func (e edition) compile(system, arch string) (tree, error) {
	dir, err := os.MkdirTemp("", "cordon-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := func(system, output, pattern string) error {
		_, err := goCommand(system, arch, "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w -X cordon/internal/release.Version="+e.version, "-o", output, pattern)
		return err
	}
	if err = build(system, dir+"/", "./cmd/..."); err == nil && system != "linux" { // a box has Linux
		err = build("linux", dir+"/cordon-init-linux", "./cmd/cordon-init")
	}
	if err != nil {
		return nil, err
	}
	return readFiles(dir+"/*", 0o755)
}

// licences gathers the terms of all that the programs link, since most ask to travel with a binary.
func licences(system, arch string) (file, error) {
	out, err := goCommand(system, arch, "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}\n{{end}}{{end}}", "./cmd/...")
	if err != nil {
		return file{}, err
	}
	out += "github.com/betterleaks/betterleaks internal/shield\n" // its rules are compiled in
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.Lines(out))) {
		module, dir, ok := strings.Cut(strings.TrimSpace(line), " ")
		if !ok {
			continue
		}
		entries, err := os.ReadDir(dir)
		if err != nil {
			return file{}, err
		}
		before := len(text)
		for _, entry := range entries {
			name := strings.ToUpper(entry.Name())
			isTerms := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
			if entry.IsDir() || !slices.ContainsFunc([]string{"LICEN", "COPYING", "NOTICE"}, isTerms) {
				continue
			}
			data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return file{}, err
			}
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", module, entry.Name(), data)
		}
		if len(text) == before {
			return file{}, fmt.Errorf("the module %s has no licence file; find its terms before you ship it", module)
		}
	}
	return plain(text), nil
}
