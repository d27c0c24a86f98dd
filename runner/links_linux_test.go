package runner

import (
	"errors"
	"os"
	"testing"

	"cordon/internal/home"
	"cordon/internal/protect"
	"cordon/internal/testenv"
	"cordon/internal/workspace"
)

// The step that changed the link puts it back and ends while the other still plans.
func TestPlanDoesNotCountIfALinkChangedMeanwhile(t *testing.T) {
	dir := testenv.TempDir(t)
	h, err := home.At(dir + "/home")
	s, link := &Setting{Home: h, Workspace: workspace.Workspace{Root: dir}}, dir+"/.env"
	running := &Box{Setting: s, plan: &protect.Plan{LooseLinks: []protect.Link{{Path: link, Target: "secret"}}}}
	if err := errors.Join(err, os.Symlink("secret", link), running.listLinks(t.Context())); err != nil {
		t.Fatal(err)
	}
	starting := &Box{Setting: s}
	if err := starting.withSteadyLinks(t.Context(), func() error { return nil }); err != nil {
		t.Errorf("with the link untouched: %v", err)
	}
	err = starting.withSteadyLinks(t.Context(), func() error {
		defer running.own.remove()
		return errors.Join(os.Rename(link, dir+"/aside"), os.Rename(dir+"/aside", link))
	})
	if !errors.As(err, new(refusal)) {
		t.Errorf("got %v, want a refusal", err)
	}
}
