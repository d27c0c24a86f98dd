package verifycli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/cli"
	"cordon/internal/linkpath"
	"cordon/internal/verify"
	"cordon/internal/verify/tree"
	"cordon/runner"
)

const toStdout = "-"

// takeJUnitFile lets `--junit report.xml` mean `--junit=report.xml`, which a flag with an optional value would not.
func (o *runOptions) takeJUnitFile(line, args []string) (ids []string) {
	if i := slices.Index(line, "--junit") + 1; i > 0 && i < len(line) && o.junit == toStdout {
		word := line[i]
		if at := slices.Index(args, word); at >= 0 && (word == toStdout || strings.HasSuffix(word, ".xml") || strings.Contains(word, "/")) {
			o.junit = word
			return slices.Delete(args, at, at+1)
		}
	}
	return args
}

// junitWriter settles where the report goes before any check runs.
func junitWriter(app *cli.App, r *runner.Runner, file string) (func(*verify.Summary) error, error) {
	write := func(data []byte) error {
		_, err := app.Stdout.Write(data)
		return err
	}
	if file == "" {
		return func(*verify.Summary) error { return nil }, nil
	} else if file != toStdout {
		var err error
		if write, err = fileWriter(r, file); err != nil {
			return nil, fmt.Errorf("%s cannot be written: %w", file, err)
		}
	}
	return func(summary *verify.Summary) error {
		data, err := summary.JUnit()
		if err == nil {
			err = write(data)
		}
		if err != nil {
			return fmt.Errorf("write the JUnit report to %s: %w", file, err)
		}
		return nil
	}, nil
}

// fileWriter follows no link in the workspace, where a check could leave one for the report to be written through.
func fileWriter(r *runner.Runner, file string) (func([]byte) error, error) {
	path, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	resolved, links, err := linkpath.Resolve(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, errors.New("it is a directory; name a file in it")
	}
	_, w, _ := r.Locate() // without a workspace, no check runs
	if link := linkpath.FirstWithin(w.Root, links); link != "" {
		return nil, fmt.Errorf("%s is a symbolic link, which a check could redirect; name its target", link)
	}
	if name, inside := strings.CutPrefix(resolved, w.Root+"/"); inside && w.Root != "" {
		t := tree.Tree{Dir: w.Root}
		return func(data []byte) error { return t.Write(name, data) }, t.CheckWrite(name)
	}
	return func(data []byte) error { return os.WriteFile(path, data, 0o666) }, os.MkdirAll(filepath.Dir(path), 0o777)
}
