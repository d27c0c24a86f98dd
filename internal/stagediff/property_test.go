package stagediff

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/gitrepo"
	"cordon/internal/home"
	"cordon/internal/protect"
	"cordon/internal/stage"
	"cordon/internal/swap"
	"cordon/internal/termtext"
	"cordon/internal/testenv"
	"cordon/policy"
	"cordon/sandbox"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

var (
	names = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a.b", "b c", "é\"\\", "x\x1b\n\xff", " t\t "}), 1, 3),
		func(parts []string) string { return strings.Join(parts, "/") })
	contents = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"1\n", "2\n", "3\n", "1\n2\n3\n4\n5\n6\n7\n8\n", "\n", "crlf\r\n", "--- a/a\n", "\\ No newline\n", "end", "\xff\n", "\x1b[2J", "\x00",
	}), 0, 6), func(parts []string) string { return strings.Join(parts, "") })
)

// edit changes a tree at random. An edit that does not fit the tree fails, which is as good as any other.
func edit(t *rapid.T, dir string) {
	root, err := os.OpenRoot(dir)
	check(t, err)
	defer root.Close()
	for range rapid.IntRange(0, 10).Draw(t, "edits") {
		name := names.Draw(t, "name")
		_ = root.MkdirAll(filepath.Dir(name), 0o755)
		switch rapid.IntRange(0, 6).Draw(t, "edit") {
		case 0:
			_ = root.RemoveAll(name)
		case 1:
			_ = root.Rename(strings.Split(name, "/")[0], names.Draw(t, "to"))
		case 2:
			_ = root.RemoveAll(name)
			_ = root.Symlink(rapid.SampledFrom([]string{"a", "../a", "/nowhere"}).Draw(t, "target"), name)
		case 3:
			_ = root.Chmod(name, rapid.SampledFrom([]fs.FileMode{0o700, 0o755}).Draw(t, "mode"))
		default:
			old, _ := root.ReadFile(name)
			_ = root.WriteFile(name, []byte(contents.Draw(t, "start")+string(old)+contents.Draw(t, "end")), 0o644)
		}
	}
}

func check(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// describe reads a tree without the code under test: all of it, or only what Git would record.
func describe(t *rapid.T, dir string, all bool) map[string]string {
	found := map[string]string{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		data, linkErr := os.Readlink(path)
		if linkErr != nil {
			content, _ := os.ReadFile(path)
			data = string(content)
		}
		if all {
			found[path[len(dir):]] = fmt.Sprint(info.Mode(), data)
		} else if !info.IsDir() {
			found[path[len(dir):]] = fmt.Sprint(info.Mode()&(fs.ModeSymlink|0o100), data)
		}
		return nil
	}))
	return found
}

func same(t *rapid.T, what string, got, want map[string]string) {
	if !maps.Equal(got, want) {
		t.Fatalf("%s gave\n%q, want\n%q", what, got, want)
	}
}

// workspace makes a random one at top/p, and takes the turn to open its stages.
func workspace(t *rapid.T, p *policy.Policy) (top string, sc stage.Scope, turn *stage.Turn) {
	top, err := os.MkdirTemp(testenv.Volatile(), "cordon-test-")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	sc.Git = &gitrepo.Layout{Root: top + "/p"}
	check(t, os.Mkdir(sc.Git.Root, 0o755))
	edit(t, sc.Git.Root)
	sc.Rules, err = protect.NewRules(protect.Options{Policy: p, Git: sc.Git, CacheDir: top})
	check(t, err)
	turn, err = stage.StoreOf(home.Home{Data: top}, sc.Git.Root, nil).Lock(t.Context())
	check(t, err)
	t.Cleanup(func() { turn.Close() })
	return top, sc, turn
}

func TestApplyingPatchingAndUndoingAgree(t *testing.T) {
	p, err := policy.Load(policy.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		top, sc, turn := workspace(t, p)
		root, ctx := top+"/p", t.Context()
		before := describe(t, root, true)
		s, err := turn.Create(ctx, sc, sandbox.User{}, stage.Origin{})
		check(t, err)
		defer s.Close()
		same(t, "copying", describe(t, s.Files(), true), before)
		edit(t, s.Files())
		after := describe(t, s.Files(), true)
		check(t, s.Scan(ctx))

		report, err := New(ctx, s, sc.Rules, false)
		check(t, err)
		var patch, text bytes.Buffer
		_, err = report.Patch(&patch)
		check(t, err)
		check(t, report.Text(&text, Style{Lines: true}))
		if plain := strings.NewReplacer("\t", "", "\n", "").Replace(text.String()); plain != termtext.Line(plain) || strings.Contains(patch.String(), "\x1b") {
			t.Fatalf("a report can act on a terminal: %q\n%q", &text, &patch)
		}
		if report.Empty() != maps.Equal(before, after) {
			t.Fatalf("the report is %q", &text)
		}
		if patch.Len() > 0 {
			apply := exec.Command("sh", "-c", `cp -a "$0" "$0.patched" && cd "$0.patched" && find . -mindepth 1 -type d -empty -delete && git apply`, root) // as a checkout
			apply.Stdin, apply.Env = bytes.NewReader(patch.Bytes()), []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
			if said, err := apply.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s\n%s", err, said, &patch)
			}
			same(t, "patching", describe(t, root+".patched", false), describe(t, s.Files(), false))
		}

		run := func(plan *swap.Plan, err error) {
			check(t, err)
			check(t, swap.Begin(top+"/transaction", plan))
			check(t, swap.Run(top+"/transaction"))
		}
		apply := func(sel *stage.Selection) {
			plan, _, err := sel.Plan(ctx, sc.Rules, true)
			run(plan, err)
		}
		apply(s.Select(nil, false))
		same(t, "applying", describe(t, root, true), after)
		content, err := sc.Content(ctx)
		if check(t, err); *content != *s.Content() {
			t.Fatalf("the same files are %v in the workspace and %v in the stage", content, s.Content())
		}
		check(t, s.Seal())
		run(s.Inverse())
		same(t, "undoing", describe(t, root, true), before)

		apply(s.Select([]string{"a/a"}, false))
		for name, was := range before {
			if now := describe(t, root, true)[name]; strings.HasPrefix(name+"/", "/a/a/") && now != was {
				t.Fatalf("%q was left out, but is %q", name, now)
			}
		}
	})
}
