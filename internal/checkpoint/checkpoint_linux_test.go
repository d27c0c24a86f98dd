package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/...")) }

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

type project struct {
	*testing.T
	dir    string
	runner *runner.Runner
}

func newProject(t *testing.T, script string) project {
	p := project{T: t, dir: testenv.TempDir(t)}
	t.Setenv("HOME", p.dir)
	t.Setenv("CORDON_HOME", p.dir+"/home")
	t.Setenv("CORDON_POLICY", "")
	t.Setenv("PATH", testenv.Bin()+":"+os.Getenv("PATH"))
	fixture.Must(t, errors.Join(os.Mkdir(p.dir+"/p", 0o755), os.WriteFile(p.dir+"/.gitconfig", []byte("[user]\nname = Test User\nemail = user@example.test\n"), 0o600)))
	p.sh(script)
	p.runner = runner.New(runner.Config{Init: testenv.Bin() + "/cordon-init", Dir: p.dir + "/p"})
	t.Cleanup(func() { fixture.Must(t, p.runner.Close()) })
	return p
}

func (p project) try(script string) (string, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.dir + "/p"
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (p project) sh(script string, phrases ...string) string {
	p.Helper()
	out, err := p.try(script)
	if err != nil || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(out, phrase) }) {
		p.Fatalf("%s: %v, want %q:\n%s", script, err, phrases, out)
	}
	return out
}

func (p project) fails(script string, phrases ...string) {
	p.Helper()
	before := p.state()
	p.sh("status=0; "+script+" || status=$?; test $status = 1", phrases...)
	p.is(before)
}

// state describes every entry but Git's.
func (p project) state() string {
	return p.sh(`find . -name .git -prune -o -printf '%p %y %m %U %l\n' | sort; find . -name .git -prune -o -type f -exec cksum {} + | sort`)
}

func (p project) is(want string) {
	p.Helper()
	if got := p.state(); got != want {
		p.Fatalf("the workspace is:\n%s\nwant:\n%s", got, want)
	}
}

func (p project) start(script string) *Checkpoint {
	p.Helper()
	c, err := Take(p.Context(), p.runner, "session")
	fixture.Must(p, err)
	defer c.Busy()()
	p.sh(script)
	return c
}

func (p project) run(script string) (kept bool) {
	p.Helper()
	kept, err := p.start(script).Finish(p.Context())
	fixture.Must(p, err)
	return kept
}

func TestUndoAndRedo(t *testing.T) {
	p := newProject(t, `git init -q; mkdir -p gone/deep empty was-dir closed; echo '*.log' > .gitignore; ln -s a link
		for f in a run gone/deep/f was-file was-dir/f closed/f forced.log 'new
line'; do echo "$f" > "$f"; done; chmod 755 run; chmod 555 closed; git add -f forced.log a; git commit -qm first; git pack-refs --all
		if [ "$(id -u)" = 0 ]; then git config --global safe.directory '*'; chown -hR 1234 .; fi`)
	before, first := p.state(), p.sh("git rev-parse HEAD")[:12]
	p.run(`echo more >> a; echo more >> forced.log; chmod 644 run; rm -r gone empty was-file was-dir new*; ln -sf run link; mkdir -p made/deep was-file
		echo x | tee made/deep/f was-file/f > was-dir; chmod 755 closed; rm closed/f; git commit -qam second`)
	after, git := p.state(), p.sh("find .git -type f -exec cksum {} + | sort")
	p.sh("cordon checkpoint diff", "modified  run (mode 755 -> 644)", "deleted   gone/deep/f", "added     made/deep/f", " a\n+more\n", `new\nline`)
	p.sh("cordon checkpoint diff --patch | git apply -R --check")
	p.sh("cordon checkpoint diff --json", `"change": "replaced"`, `"conflicts": []`)
	p.sh("cordon checkpoint undo", "undid checkpoint", "`git reset "+first+"`")
	p.is(before)
	p.sh(`test a -nt .git/index; cordon checkpoint list --json`, `"state": "undone"`)
	p.fails("cordon checkpoint undo", "no checkpoint to undo")
	p.sh("cordon checkpoint redo")
	p.is(after)
	p.sh("cordon checkpoint undo --json; cordon operations; cordon journal verify", `"receipt"`, "undo", "redo")
	p.is(before)
	if p.sh("find .git -type f -exec cksum {} + | sort") != git {
		t.Error("the repository was written")
	}
	p.sh("echo mine > a")
	p.fails("cordon checkpoint redo", "later work would be lost", "  a:")
}

func TestIgnoredAndHiddenFilesStay(t *testing.T) {
	p := newProject(t, `git init -q; mkdir out web web/modules cache; printf 'out\n*.log\ncache\n' > .gitignore; echo modules > web/.gitignore; echo own > .git/info/exclude
		for f in .env out/o x.log own web/modules/m cache/c; do echo SECRET > $f; done; echo old > source; echo old > web/f`)
	p.run(`printf 'source\n*.tmp\n' > .gitignore; : > .git/info/exclude; echo new | tee source out/new x.tmp >> x.log; echo SECRET > .env.local; mv web app; mv cache kept`)
	p.sh("! grep -r SECRET ../home/checkpoints; cordon checkpoint undo", "does not cover them", "app/modules")
	p.sh("cat source web/f out/o out/new x.log own x.tmp .env.local app/modules/m kept/c | xargs; ls -A app",
		"old old SECRET new SECRET new SECRET new SECRET SECRET SECRET\nmodules\n")
}

func TestPatternsEndAtARepository(t *testing.T) {
	p := newProject(t, `git init -q; for d in sub nested; do git init -q $d; git -C $d commit -qm first --allow-empty; echo mine | tee $d/f.txt > $d/own; done
		git submodule -q add ./sub sub; git submodule -q absorbgitdirs; printf '*.txt\nsub\n' > .gitignore; echo own > .git/modules/sub/info/exclude`)
	p.run("rm */f.txt */own")
	p.sh("cordon checkpoint undo > /dev/null 2>&1; echo */*", "nested/f.txt nested/own sub/f.txt\n")
}

func TestTooLargeFileIsNamed(t *testing.T) {
	p := newProject(t, "echo small > a; truncate -s 2T disk.img")
	_, err := Take(t.Context(), p.runner, "session")
	fixture.Fails(t, err, "disk.img, with 2.0 TiB", ".gitignore")
}

func TestIgnoredFilesThatMovedAndChanged(t *testing.T) {
	p := newProject(t, "echo cache > .gitignore; mkdir cache; echo mine | tee cache/a cache/b > source; sleep 0.05")
	p.run("mv cache/a a; mv cache kept; touch kept/new; cp -p source copy; mv source moved")
	want := "a kept source b new\n"
	if p.sh("stat -c %W moved") == "0\n" { // without birth times they are in the undo, for redo to bring back
		want = "source\n"
	}
	if got := p.sh("cordon checkpoint undo > /dev/null 2>&1; { ls; ls kept 2> /dev/null; } | xargs"); got != want {
		t.Errorf("undo left %q, want %q", got, want)
	}
}

func TestTimesThatTheRunSetsAreItsOwn(t *testing.T) {
	p := newProject(t, `git init -q; mkdir d; echo old | tee a b c > d/f; git add .; git commit -qm first; git checkout -qb other; echo other | tee b > new
		git add .; git commit -qm other; git checkout -q -; mkdir ../t; echo packed | tee ../t/a > ../t/g; touch -d 2001-01-01 ../t/*; tar -cf ../t.tar -C ../t a g; sleep 0.05`)
	before := p.state()
	p.run("git checkout -q other; tar -xf ../t.tar; cp -p ../t/g copy; mv d e; ln c linked; sed -i s/old/new/ c; echo x > future; touch -d 2099-01-01 future c")
	p.sh("cordon checkpoint undo")
	p.is(before)
}

func TestLaterWorkIsNotLost(t *testing.T) {
	p := newProject(t, "echo old | tee a b c > d")
	p.run("echo run | tee a b > new; rm c; mkdir made; echo run > made/f")
	p.sh("echo mine | tee a new c d made/mine")
	p.fails("cordon checkpoint undo", "other work would be lost", "a, c, new")
	p.sh("cordon checkpoint diff --stat", "conflict  new")
	p.fails("cordon checkpoint undo --exclude typo", "matches no change")
	mine := p.state()
	p.sh("cordon checkpoint undo --exclude a --exclude '{c,new}' > /dev/null; cat a b c d new made/* | xargs", "mine old mine mine mine mine\n")
	p.sh("cordon checkpoint redo; cordon checkpoint undo --force > /dev/null; cat * made/* 2> /dev/null | xargs", "old old old mine mine\n")
	p.sh("cordon checkpoint redo")
	p.is(mine)
}

func TestFileThatBecameUnreadable(t *testing.T) {
	p := newProject(t, "echo old > a")
	p.run("rm a; mkfifo a")
	p.fails("cordon checkpoint undo --force", "  a:")
	p.sh("rm a; cordon checkpoint undo; cat a", "old")
}

func TestRunThatNestedTooDeep(t *testing.T) {
	p := newProject(t, "echo old > a")
	p.run("echo run > a; mkdir -p " + strings.Repeat("d/", 300))
	p.sh("cordon checkpoint undo; cat a", "does not cover", "old\n")
}

func TestRunThatWasKilled(t *testing.T) {
	p := newProject(t, "echo old | tee a > b")
	c := p.start("echo run | tee a > made")
	p.sh("cordon checkpoint list; cordon checkpoint diff", "running", "+run")
	p.fails("cordon checkpoint undo", "has not ended")
	p.fails("cordon checkpoint discard --all", "has not ended")
	fixture.Must(t, c.held.Close())
	time.Sleep(50 * time.Millisecond) // files get their times from a coarser clock
	p.sh("echo mine | tee b > later; cordon checkpoint list", "cut_off")
	p.fails("cordon checkpoint undo", "  b, later:")
	p.sh("cordon checkpoint undo --skip > /dev/null 2>&1; cat * | xargs", "old mine mine\n")
}

func TestWorkBetweenCalls(t *testing.T) {
	p := newProject(t, "echo cache > .gitignore; mkdir cache d; echo mine > cache/f; echo old | tee a b c d/f over > was-file; sleep 0.05")
	c := p.start("echo run | tee a b > made; rm was-file; mkdir was-file new; echo run > new/f; mv cache/f over")
	p.sh("sleep 0.05; echo mine | tee b c notes was-file/f > new/mine; mv d e; sleep 0.2")
	done := c.Busy()
	p.sh("echo run >> a")
	done()
	_, err := c.Finish(t.Context())
	fixture.Must(t, err)
	after := p.state()
	p.fails("cordon checkpoint undo", "b, c, new/mine, notes, over")
	p.sh("cordon checkpoint diff", "added     notes", "conflict  notes")
	p.sh("cordon checkpoint undo --skip --json", `"skipped"`, `"was-file"`)
	p.sh("grep -r . * | sort | xargs", "a:old b:mine c:mine d/f:old new/mine:mine notes:mine over:mine was-file/f:mine\n")
	p.sh("cordon checkpoint redo")
	p.is(after)
}

func TestTakingThatWasCutShort(t *testing.T) {
	p := newProject(t, "echo small > a; truncate -s 500G b; sleep 0.05")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if copies, _ := filepath.Glob(p.dir + "/home/checkpoints/*/objects/[0-9a-f]*"); len(copies) > 0 {
				cancel()
			}
		}
	}()
	if _, err := Take(ctx, p.runner, "session"); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	const object = "ls -i ../home/checkpoints/*/objects/$(echo small | sha256sum | cut -c -64)"
	copied := p.sh(object)
	p.sh("echo old > b; cd ../home/checkpoints/*/objects; echo killed > new-1")
	p.run("echo run | tee a > b")
	p.sh(object+"; cordon checkpoint undo > /dev/null; cat a b; ! ls ../home/checkpoints/*/objects/new-*", copied+"small\nold\n")
}

func TestRetention(t *testing.T) {
	p := newProject(t, "echo same > same; echo 0 > f")
	if p.run("touch f; echo 0 > f") {
		t.Error("a run that changed nothing kept its checkpoint")
	}
	for i := 1; i <= keptCheckpoints+3; i++ {
		p.run(fmt.Sprintf("echo %d > f", i))
	}
	p.sh("cordon checkpoint list | wc -l; ls ../home/checkpoints/*/objects | wc -l", "21\n22\n")
	p.sh("for i in $(seq 20); do cordon checkpoint undo; done > /dev/null; cat f; cordon checkpoint redo > /dev/null; cat f", "3\n4\n")

	p.sh("mkdir ../home/checkpoints/idle ../home/checkpoints/recent; touch -d '31 days ago' ../home/checkpoints/idle")
	p.run("echo last > f")
	p.sh("cordon checkpoint discard --all; test \"$(ls ../home/checkpoints)\" = recent")
}

func TestDamageAndNewerFormats(t *testing.T) {
	p := newProject(t, "echo old > a; echo other > b")
	p.run("echo run | tee a > b")
	p.sh(`o=$(grep -lr '^old$' ../home/checkpoints/*/objects); chmod 600 $o; echo bad > $o`)
	p.fails("cordon checkpoint undo", "copy of a")
	p.sh(`printf '\2' | dd of=$(ls ../home/checkpoints/*/*/info) conv=notrunc status=none`)
	p.fails("cordon checkpoint undo", "newer")
	p.run("echo next > a")
	p.sh(`grep -lr '^other$' ../home/checkpoints/*/objects`) // the newer one may need it
}

func TestAnyRunCanBeUndoneAndRedone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	work := func() (script string) {
		name := func() string { return []string{"a", "b", "a/a", "a/b", "b/a", "a/a/a", "a.b"}[random.IntN(7)] }
		for range 12 {
			script += "{ " + fmt.Sprintf([]string{
				"echo %[3]d > %[1]s", "rm -rf %[1]s; mkdir -p %[1]s", "mkdir -p %[1]s", "rm -rf %[1]s", "mv %[1]s %[2]s", "ln -sn none %[1]s", "chmod 750 %[1]s", "chmod 700 %[1]s",
			}[random.IntN(8)], name(), name(), random.IntN(3)) + "; } || :\n"
		}
		return script
	}
	p := newProject(t, work())
	for range 15 {
		before := p.state()
		kept := p.run(work())
		after := p.state()
		if kept != (before != after) {
			t.Fatalf("kept is %v for:\n%s\nand:\n%s", kept, before, after)
		} else if kept {
			p.sh("cordon checkpoint undo")
			p.is(before)
			p.sh("cordon checkpoint redo")
			p.is(after)
		}
	}
}
