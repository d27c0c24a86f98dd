package hlmbridge_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/runner"
)

var imageA, imageB = "sha256:" + strings.Repeat("a", 64), "sha256:" + strings.Repeat("b", 64)

// files is a workbench whose subjects are the workspace's files, and whose edits append text.
var files = hlmbridge.Kind{
	Name: "energy", Revision: "candidate", Original: "baseline",
	Base: func(ctx context.Context, b *hlmbridge.Bench, subject string) (string, error) {
		return hlmbridge.FingerprintFile(ctx, filepath.Join(b.Setting.Workspace.Root, subject))
	},
}

type site struct {
	*testing.T
	*hlmbridge.Bench
	dir string
}

func newSite(t *testing.T) site {
	dir := testenv.TempDir(t)
	fixture.Must(t, errors.Join(os.Mkdir(dir+"/p", 0o700), os.WriteFile(dir+"/p/model", []byte("0"), 0o600)))
	return at(t, dir, imageA)
}

func at(t *testing.T, dir, image string) site {
	t.Setenv("HOME", dir+"/user")
	t.Setenv("CORDON_POLICY", "")
	r := runner.New(runner.Config{Home: dir + "/home", Workspace: dir + "/p", Dir: dir + "/p", Flags: policy.Flags{Image: image}})
	t.Cleanup(func() { _ = r.Close() })
	b, err := hlmbridge.Open(r, files, hlmbridge.Options{})
	fixture.Must(t, err)
	return site{t, b, dir}
}

func (s site) read(path string) string {
	data, err := os.ReadFile(path)
	fixture.Must(s.T, err)
	return string(data)
}

func (s site) write(path, text string) { fixture.Must(s.T, os.WriteFile(path, []byte(text), 0o600)) }

func (s site) tryPreview(text string, checks ...hlmbridge.Check) (*hlmbridge.Proposal, error) {
	ctx := s.Context()
	turn, err := s.Lock(ctx, hlmbridge.Refuse)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	draft, err := turn.Draft()
	fixture.Must(s.T, err)
	record := hlmbridge.Record{Subject: "model", Script: text, Checks: checks, Report: []byte("{}")}
	record.Runtime, err = s.Runtime()
	fixture.Must(s.T, err)
	record.Base, err = s.Base(ctx, s.Bench, "model")
	fixture.Must(s.T, err)
	parent, err := turn.Active("model", record.Base)
	if err != nil {
		return nil, err
	}
	before := s.read(s.dir + "/p/model")
	if parent != nil {
		record.Parent, before = parent.ID, s.read(parent.Path("candidate"))
	} else {
		_, _, err = draft.Add(ctx, "baseline", strings.NewReader(before), 0)
		fixture.Must(s.T, err)
	}
	s.write(draft.Output+"/candidate", before+text)
	return draft.Seal(ctx, record, "candidate")
}

func (s site) preview(text string) *hlmbridge.Proposal {
	p, err := s.tryPreview(text, hlmbridge.Check{Name: "one", Passed: true})
	fixture.Must(s.T, err)
	return p
}

// do returns the content of the revision that is then active.
func (s site) do(action hlmbridge.Action, id string) string {
	s.Helper()
	done, err := s.Activate(s.Context(), action, id)
	fixture.Must(s.T, err)
	if done.ActivePath == "" {
		return ""
	}
	return s.read(done.ActivePath)
}

// refuses also checks that nothing changed.
func (s site) refuses(action hlmbridge.Action, id string, phrases ...string) {
	s.Helper()
	before := len(s.status().Events)
	_, err := s.Activate(s.Context(), action, id)
	if fixture.Fails(s.T, err, phrases...); len(s.status().Events) != before {
		s.Error("the refused action has an event")
	}
}

func (s site) status() hlmbridge.Status {
	status, err := s.Status()
	fixture.Must(s.T, err)
	return status
}

// stored is the workbench's directory.
func (s site) stored() string {
	found, _ := filepath.Glob(s.dir + "/home/workbenches/*/energy")
	return found[0]
}
