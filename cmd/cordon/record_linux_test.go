package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"syscall"
	"testing"
)

func TestHostOperationThatIsCutOff(t *testing.T) {
	u := newUser(t)
	// The registry says that it was asked, and never answers.
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := os.WriteFile(u.project+"/ready", nil, 0o644); err != nil {
			t.Error(err)
		}
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	u.sh(fmt.Sprintf(`mkdir "$CORDON_HOME"; printf '[network]\nmode = "local-only"\ngo_registries = [%q]' > "$CORDON_HOME/config.toml"
		echo 'example.test/m v1.0.0/go.mod h1:AAAA' > go.sum`, server.URL))
	for _, args := range [][]string{{"deps"}, {"image", "pull", server.Listener.Addr().String() + "/app:1"}} {
		for _, c := range []struct {
			signal  syscall.Signal
			status  int
			outcome string
		}{{syscall.SIGINT, 1, "cancelled"}, {syscall.SIGKILL, -1, "unknown"}} {
			r := u.start(args...)
			if got := u.outcomes()[0]; got != "running" {
				t.Errorf("%q shows as %s while it waits", args, got)
			}
			must(t, r.Process.Signal(c.signal))
			u.ends(r, c.status, c.outcome)
		}
	}
}
