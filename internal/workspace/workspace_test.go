package workspace_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"cordon/internal/home"
	"cordon/internal/workspace"
)

func TestAPathThatCannotBeFollowedRefusesTheMount(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	h, homeErr := home.At(dir + "/home")
	if err := errors.Join(err, homeErr, os.Mkdir(dir+"/p", 0o755), os.Symlink("loop", dir+"/loop"), os.Mkdir(dir+"/closed", 0)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSH_AUTH_SOCK", dir+"/closed/agent")
	if err := workspace.CheckMount(dir+"/p", h, dir+"/etc"); err != nil {
		t.Errorf("another user's socket: %v", err)
	}
	if err := workspace.CheckMount(dir+"/p", h, dir+"/loop"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop of links: %v", err)
	}
}
