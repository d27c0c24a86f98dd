package setup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

func planned(t *testing.T) (p *Plan, dir string) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	fixture.Must(t, err)
	p, err = NewPlan(Client{Name: "codex", files: codex}, Target{Program: "/usr/bin/cordon", Root: root}, t.TempDir(), false)
	fixture.Must(t, err)
	return p, filepath.Join(root, ".codex")
}

func TestAFileSavedAfterThePreviewStays(t *testing.T) {
	const mine = "model = 'mine'\n"
	p, dir := planned(t)
	fixture.Must(t, os.Mkdir(dir, 0o755))
	fixture.Must(t, os.WriteFile(dir+"/config.toml", []byte(mine), 0o644))
	err := p.Apply()
	if now, _ := os.ReadFile(dir + "/config.toml"); err == nil || !strings.Contains(err.Error(), "since the preview") || string(now) != mine {
		t.Errorf("got %v, and the file holds %q", err, now)
	}
}

func TestALinkMadeAfterTheLastCheckLeadsNowhere(t *testing.T) {
	p, dir := planned(t)
	outside := t.TempDir()
	fixture.Must(t, os.Symlink(outside, dir))
	err := p.Changes[0].write()
	if written, _ := os.ReadDir(outside); err == nil || len(written) > 0 {
		t.Errorf("got %v, and it wrote %v", err, written)
	}
}
