package dockerapi

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

// configure gives the test a Docker configuration of its own, with a context for each host.
func configure(t *testing.T, current string, hosts map[string]string) string {
	dir := testenv.TempDir(t)
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONTEXT", "")
	fixture.Must(t, os.WriteFile(dir+"/config.json", fmt.Appendf(nil, `{"currentContext": %q}`, current), 0o600))
	for name, host := range hosts {
		meta := fmt.Sprintf("%s/contexts/meta/%x/meta.json", dir, sha256.Sum256([]byte(name)))
		fixture.Must(t, os.MkdirAll(filepath.Dir(meta), 0o700))
		fixture.Must(t, os.WriteFile(meta, fmt.Appendf(nil, `{"Name": %q, "Endpoints": {"docker": {"Host": %q}}}`, name, host), 0o600))
	}
	return dir
}

func TestPrecedence(t *testing.T) {
	dir := configure(t, "current", map[string]string{"current": "unix:///current", "variable": "unix:///variable", "policy": "unix:///policy"})
	t.Setenv("DOCKER_HOST", "unix:///host")
	t.Setenv("DOCKER_CONTEXT", "variable")
	expect := func(e Endpoint, want string) {
		t.Helper()
		if got, _, err := e.Locate(); got != want {
			t.Errorf("got %q (%v), want %s", got, err, want)
		}
	}
	expect(Endpoint{Socket: "/socket", Context: "policy"}, "/socket")
	expect(Endpoint{Socket: "unix:///socket"}, "/socket")
	expect(Endpoint{Context: "policy"}, "/policy")
	expect(Endpoint{Context: "default"}, "/host")
	expect(Endpoint{}, "/host")
	t.Setenv("DOCKER_HOST", "")
	expect(Endpoint{}, "/variable")
	t.Setenv("DOCKER_CONTEXT", "default")
	expect(Endpoint{}, defaultSocket)
	t.Setenv("DOCKER_CONTEXT", "")
	expect(Endpoint{}, "/current")
	fixture.Must(t, os.Remove(dir+"/config.json"))
	expect(Endpoint{}, defaultSocket)
}

func TestRemoteEnginesAreRefusedWithoutAConnection(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer listener.Close()
	own := listener.Addr().String()
	for _, host := range []string{"tcp://" + own, "ssh://me:secret@" + own, own, "unix://relative.sock"} {
		dir := configure(t, "far", map[string]string{"far": host})
		refused := func(e Endpoint, source string) {
			t.Helper()
			_, err := Connect(t.Context(), e)
			if fixture.Fails(t, err, source, "local Unix socket"); strings.Contains(err.Error(), "secret") {
				t.Errorf("%q shows a password", err)
			}
		}
		refused(Endpoint{Socket: host}, "execution.socket names")
		refused(Endpoint{Context: "far"}, `"far" (chosen by execution.docker_context)`)
		refused(Endpoint{}, dir+"/config.json")
		t.Setenv("DOCKER_CONTEXT", "far")
		refused(Endpoint{}, "DOCKER_CONTEXT")
		t.Setenv("DOCKER_HOST", host)
		refused(Endpoint{}, "DOCKER_HOST")
	}
	// Connections are accepted in order, so an earlier one would come before this one.
	last, err := net.Dial("tcp", own)
	fixture.Must(t, err)
	defer last.Close()
	first, err := listener.Accept()
	fixture.Must(t, err)
	defer first.Close()
	if first.RemoteAddr().String() != last.LocalAddr().String() {
		t.Error("something connected")
	}
}

func TestBadConfiguration(t *testing.T) {
	dir := configure(t, "gone", nil)
	_, _, err := Endpoint{}.Locate()
	fixture.Fails(t, err, `"gone"`, "does not exist")
	fixture.Must(t, os.WriteFile(dir+"/config.json", []byte("{"), 0o600))
	_, _, err = Endpoint{}.Locate()
	fixture.Fails(t, err, dir+"/config.json", "repair it")
	t.Setenv("DOCKER_CONFIG", "relative")
	_, _, err = Endpoint{}.Locate()
	fixture.Fails(t, err, "absolute path")
}

func TestTheWorkspaceCannotChooseTheEngine(t *testing.T) {
	workspace, outside := testenv.TempDir(t), configure(t, "inner", nil)
	fixture.Must(t, errors.Join(os.Symlink(outside, workspace+"/out"), os.Symlink(workspace, outside+"/in"), os.Symlink(workspace, outside+"/contexts")))
	for _, dir := range []string{workspace, workspace + "/out", outside + "/in"} {
		_, _, err := Endpoint{Socket: dir + "/api.sock", Workspace: workspace}.Locate()
		fixture.Fails(t, err, "through the workspace")
	}
	for _, dir := range []string{workspace, workspace + "/out", outside + "/in", outside} {
		t.Setenv("DOCKER_CONFIG", dir)
		_, _, err := Endpoint{Workspace: workspace}.Locate()
		fixture.Fails(t, err, "through the workspace")
	}
	_, _, err := Endpoint{Socket: outside + "/api.sock", Workspace: workspace}.Locate()
	fixture.Must(t, err)
}

func TestARootlessSocketIsOnlyMentioned(t *testing.T) {
	dir := configure(t, "", nil)
	t.Setenv("XDG_RUNTIME_DIR", dir)
	listener, err := net.Listen("unix", dir+"/docker.sock")
	fixture.Must(t, err)
	defer listener.Close()
	if chosen, _, _ := (Endpoint{}).Locate(); chosen != defaultSocket || otherSocket() != dir+"/docker.sock" {
		t.Errorf("chose %q and would mention %q", chosen, otherSocket())
	}
}
