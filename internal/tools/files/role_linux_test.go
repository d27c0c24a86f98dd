package files_test

import (
	"testing"

	"cordon/internal/journal"
	"cordon/internal/tools"
	"cordon/runner"
)

func TestARolesFiles(t *testing.T) {
	p := newProject(t, "", `mkdir -p src/own docs; echo a > src/a; echo SECRET > docs/SECRET; echo SECRET > top
		ln -s ../../docs src/own/out; ln -s ../a src/own/up; ln -s src alias`)
	before := p.sh(fingerprint)
	p.open(tools.Config{Mode: tools.AutoEdit, Stage: "fork"}, runner.Confinement{Read: []string{"src", "top/below"}, Write: []string{"src/own", "new/file"}})
	for _, path := range []string{"top", "docs", "docs/none", "src/own/out/x", "alias/a", "src/../top"} {
		p.expect(journal.Denied, "read_file", args{"path": path}, "this role can read only")
		p.expect(journal.Denied, "write_file", put(path), "this role can read only")
	}
	for _, path := range []string{"src/a", "src/b", "src/own/up", "src/owned", "new"} {
		p.expect(journal.Denied, "write_file", put(path), "this role can change only")
	}
	for _, path := range []string{"src/own/x/y", "new/file"} {
		p.expect(journal.Succeeded, "write_file", put(path), "")
	}
	p.says("read_file", args{"path": "."}, "new/\nsrc/\n")
	p.says("search", args{"pattern": ".", "files_only": true}, "new/file\nsrc/a\nsrc/own/x/y\n")

	p.open(tools.Config{Mode: tools.AutoEdit}, runner.Confinement{})
	p.expect(journal.Denied, "write_file", put("src/a"), "this role cannot change")
	p.open(tools.Config{Mode: tools.AutoEdit}, runner.Confinement{Write: []string{"."}})
	p.expect(journal.Denied, "write_file", put("src/a"), "only in a stage")
	p.open(tools.Config{Mode: tools.AutoEdit, Stage: "new"}, runner.Confinement{Write: []string{"."}})
	p.expect(journal.Denied, "write_file", put("src/a"), "a stage of its own")
	p.prints(fingerprint, before)
}
