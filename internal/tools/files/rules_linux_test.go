package files_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"cordon/internal/journal"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
)

const fingerprint = "find . ../outside -type f -exec cksum {} + | sort; find . ../outside | sort"

func TestNamedRules(t *testing.T) {
	p := newProject(t, "[paths]\nhidden = ['vault', '*.pem']\nread_only = ['docs', 'gen/*.go']\n", `mkdir vault data docs gen scripts .vscode hooks
		for f in .env vault/k data/key; do echo SECRET > $f; done; ln -s data/key a.pem; ln .env twin; ln -s .env to-env; ln -s vault to-vault
		ln -s ../outside out; ln -s /etc/passwd abs; ln -s .git to-git; ln -s .vscode to-code; ln -s ../tasks.json .vscode/tasks.json; ln -s scripts/env .envrc
		echo x > real.go; ln -s ../real.go gen/a.go; ln -s ../../scripts/commit .git/hooks/pre-commit; echo x > .npmrc; git add .npmrc
		git remote add origin https://me:SECRET@example.test/r; git config include.path ../extra; git config core.hooksPath hooks; ln .git/config config-twin
		printf '[http]\nextraHeader = Authorization: SECRET\n' > extra`)
	before := p.sh(fingerprint)
	for _, path := range []string{
		".env", "twin", "to-env", "vault", "vault/k", "vault/none", "to-vault/k", "a.pem", "data/key", "extra", ".git/config", "to-git/config", "config-twin",
		"../outside/f", p.dir + "/outside/f", "out/f", "out/new", "abs", "/", "..", "data/../../outside/f", "none/../.env", p.dir + "/home/config.toml",
	} {
		p.expect(journal.Denied, "read_file", args{"path": path}, "denied: "+path)
		p.expect(journal.Denied, "search", args{"path": path, "pattern": "."}, "denied: "+path)
		p.expect(journal.Denied, "write_file", put(path), "denied: "+path)
		p.expect(journal.Denied, "edit_file", args{"path": path, "old_string": "S", "new_string": "s"}, "denied: "+path)
	}
	for _, path := range []string{
		".git/hooks/post-merge", "sub/.git/config", ".GIT/x", ".mcp.json", ".claude/notes.md", ".cordon/policy.toml", "sub/.vscode/tasks.json", "to-code/new", ".vscode/tasks.json",
		".envrc", "scripts/env", "scripts/commit", "hooks/pre-push", ".config/lefthook.yml", "bin/cordon", "docs/new/a", "gen/b.go", "real.go", "new.pem",
	} {
		p.expect(journal.Denied, "write_file", put(path), "denied: "+path)
	}
	p.expect(journal.Succeeded, "search", args{"pattern": "S", "include_ignored": true}, "passed over: .env")
	p.prints(fingerprint, before)
	p.says("read_file", args{"path": ".npmrc"}, "     1\tx\n")
	for _, path := range []string{".npmrc", ".env.example", "scripts/other", "gen/a.txt", "Docs/a"} {
		p.expect(journal.Succeeded, "write_file", put(path), "")
	}
}

func TestDeepRules(t *testing.T) {
	p := newProject(t, "[paths]\nhidden = ['**/*.key']\nread_only = ['**/lock']\nno_write = ['frozen']\nno_delete = ['kept']\n", `mkdir -p a/b frozen
		echo SECRET > a/b/c.key; echo SECRET > target; ln -s ../target a/l.key; echo x > kept; echo x > ice; ln -s ../ice frozen/l`)
	for _, path := range []string{"a/b/c.key", "target"} {
		p.expect(journal.Denied, "read_file", args{"path": path}, "hidden")
	}
	for path, rule := range map[string]string{"a/b/lock": "read_only", "frozen/new": "no_write", "ice": "no_write", "a/new.key": "hidden"} {
		p.expect(journal.Denied, "write_file", put(path), rule)
	}
	p.expect(journal.Succeeded, "search", args{"pattern": "S"}, "nothing matches")
	p.expect(journal.Succeeded, "write_file", put("kept"), "")
}

func TestSwappedDuringTheCall(t *testing.T) {
	p := newProject(t, "[paths]\nhidden = ['vault']\n", `mkdir d vault .vscode; echo plain > d/f; echo plain > f; echo SECRET > .env; echo SECRET > vault/f; mkfifo f.pipe
		ln -s ../outside d.out; ln -s vault d.hidden; ln -s .vscode d.code; ln -s .env f.env; ln -s ../outside/f f.out; ln -s .envrc f.code`)
	var stop atomic.Bool
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for !stop.Load() {
			for _, other := range []string{"d.out", "d.hidden", "d.code", "f.env", "f.out", "f.code", "f.pipe"} {
				for range 2 {
					_ = unix.Renameat2(unix.AT_FDCWD, p.dir+"/p/"+other[:1], unix.AT_FDCWD, p.dir+"/p/"+other, unix.RENAME_EXCHANGE)
					runtime.Gosched()
				}
			}
		}
	})
	seen := map[journal.Outcome]int{}
	for i := 0; i < 60 || (seen[journal.Succeeded] == 0 || seen[journal.Denied] == 0) && i < 5000; i++ {
		for _, path := range []string{"f", "d/f"} {
			seen[p.call("read_file", args{"path": path}).Outcome]++
			p.call("write_file", put(path))
		}
		p.call("search", args{"pattern": "S"})
	}
	stop.Store(true)
	if swapper.Wait(); seen[journal.Succeeded] == 0 || seen[journal.Denied] == 0 {
		t.Errorf("the race was not run: %v", seen)
	}
	p.prints("cat .env vault/f ../outside/f; ls -A .vscode vault ../outside | xargs; find . -name .envrc -o -name '.cordon*'", "SECRET\nSECRET\nSECRET\n../outside: f .vscode: vault: f\n")
}

func TestChangedAfterApproval(t *testing.T) {
	p := newProject(t, "", "mkdir d")
	var meanwhile, shown string
	p.open(tools.Config{Mode: tools.Suggest, User: tools.User{Approve: func(_ context.Context, a tools.Approval) (bool, error) {
		shown = a.Detail
		p.sh(meanwhile)
		return true, nil
	}}})
	for _, c := range []struct {
		script, left string
		outcome      journal.Outcome
	}{
		{"echo mine > d/f", "mine\n", journal.Failed},
		{"echo old > other; ln -sf ../other d/f", "old\n", journal.Failed},
		{"mv d ../outside/d; ln -s ../outside/d d", "old\n", journal.Denied},
		{"mv d .vscode; ln -s .vscode d", "old\n", journal.Denied},
		{":", "new\n", journal.Succeeded},
	} {
		p.sh("rm -r d; mkdir d; echo old > d/f")
		meanwhile = c.script
		p.expect(c.outcome, "write_file", put("d/f"), "")
		if p.prints("cat d/f", c.left); shown != "--- a/d/f\n+++ b/d/f\n@@ -1 +1 @@\n-old\n+new\n" {
			t.Errorf("the user saw %q", shown)
		}
	}
}

func TestConcurrentEdits(t *testing.T) {
	p := newProject(t, "", "seq -f 'old %02g' 20 > f; ln -s f link")
	var calls sync.WaitGroup
	for i := 1; i <= 20; i++ {
		in := args{"path": []string{"f", "link"}[i%2], "old_string": fmt.Sprintf("old %02d", i), "new_string": fmt.Sprintf("new %02d", i)}
		calls.Go(func() { p.expect(journal.Succeeded, "edit_file", in, "1 replacement") })
	}
	calls.Wait()
	p.prints("cat f", p.sh("seq -f 'new %02g' 20"))
}

func TestInAStage(t *testing.T) {
	testenv.NeedNamespaces(t)
	p := newProject(t, "[paths]\nhidden = ['*.pem']\nno_write = ['frozen']\n", `echo old > f; echo plain > g; echo SECRET > .env; ln -s "$PWD/f" abs`)
	p.sh("cordon run --stage -- sh -c 'echo step > made; ln -s g step.pem'")
	// A link that a step made is no change of policy.
	p.sh("cordon run --stage -- true; cordon run --stage -- rm step.pem")
	p.open(tools.Config{Mode: tools.AutoEdit, Stage: "current"})
	p.says("read_file", args{"path": p.dir + "/p/made"}, "     1\tstep\n")
	p.expect(journal.Succeeded, "edit_file", args{"path": "abs", "old_string": "old", "new_string": "new"}, "Edited f")
	p.expect(journal.Succeeded, "write_file", put("d/added"), "")
	p.expect(journal.Succeeded, "write_file", put(".envrc"), "")
	for _, path := range []string{".env", "frozen", ".git/config", "../outside/f"} {
		p.expect(journal.Denied, "write_file", put(path), "")
	}
	p.says("search", args{"pattern": "new", "files_only": true, "glob": "!.env"}, ".envrc\nd/added\nf\n")
	_, err := p.session.Close()
	fixture.Must(t, err)
	p.prints("cat f; test ! -e d; cordon stage diff --stat", "old\nadded     .envrc\nadded     d/added\nmodified  f\nadded     made\n\nprotected .envrc: your tools would execute it\n")
	p.prints("cordon stage apply --exclude .envrc > /dev/null; cat f d/added", "new\nnew\n")
}
