package docker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"

	"cordon/internal/daemonbox"
	"cordon/internal/testenv"
	"cordon/internal/testenv/daemons"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox"
)

// creation is the body of a request for a container.
type creation struct {
	container.Config
	HostConfig container.HostConfig
}

// meddle returns the socket of a daemon that is the real one, but for what change does to a request for a container.
// If change returns a message, that is the daemon's error. It claims SELinux.
func meddle(t *testing.T, genuine string, change func(*creation) string) string {
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "daemon" },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", genuine) }},
	}
	socket := filepath.Join(testenv.TempDir(t), "meddling.sock")
	listener, err := net.Listen("unix", socket)
	fixture.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, "/info"):
			fmt.Fprint(w, `{"SecurityOptions": ["name=selinux"]}`)
			return
		case strings.HasSuffix(r.URL.Path, "/containers/create"):
			var c creation
			_ = json.NewDecoder(r.Body).Decode(&c)
			if message := change(&c); message != "" {
				http.Error(w, message, http.StatusInternalServerError)
				return
			}
			body, _ := json.Marshal(c)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		proxy.ServeHTTP(w, r)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return socket
}

func TestDaemonIsChecked(t *testing.T) {
	if testenv.Repeating() {
		return // a server of this user's would be taken for a rootless daemon
	}
	genuine, dir := daemons.Docker(t).Socket, testenv.TempDir(t)
	fixture.Must(t, errors.Join(os.MkdirAll(dir+"/root/data", 0o755), os.MkdirAll(dir+"/workspace/locked", 0o755), os.Mkdir(dir+"/private", 0o755)))
	offer, err := daemonbox.Offer(t.Context(), genuine)
	fixture.Must(t, err)
	spec := sandbox.Spec{
		RootFS: dir + "/root", User: offer.User, Limits: sandbox.Limits{MemoryBytes: 256 << 20, CPUs: 1024, Pids: 64},
		Mounts: []sandbox.Mount{
			{Kind: sandbox.Scratch, Target: "/tmp", Size: 1 << 20},
			{Kind: sandbox.Bind, Source: dir + "/workspace", Target: "/work/space"}, {Kind: sandbox.Pin, Target: "/work/space/locked", ReadOnly: true},
		},
	}
	locked := func(c *creation) *mount.Mount {
		return &c.HostConfig.Mounts[slices.IndexFunc(c.HostConfig.Mounts, func(m mount.Mount) bool { return m.Target == "/work/space/locked" })]
	}
	for _, c := range []struct {
		change  func(*creation)
		virtual bool
		want    string
	}{
		{func(c *creation) { locked(c).Source = dir + "/private" }, false, "mounted something else at /work/space/locked"},
		{func(c *creation) { locked(c).Source = dir + "/private" }, true, "mounted something else at /work/space/locked"},
		{func(c *creation) { locked(c).ReadOnly = false }, false, "left /work/space/locked writable"},
		{func(c *creation) { c.Volumes = map[string]struct{}{"/more": {}} }, false, "left /more writable"},
		{func(c *creation) { c.Volumes = map[string]struct{}{"/tmp/more": {}} }, false, "left /tmp/more writable"},
		{func(c *creation) { c.User = "0:0" }, false, "runs the box as 0:0"},
	} {
		e := engine(t, meddle(t, genuine, func(request *creation) string { c.change(request); return "" }))
		e.Virtual = c.virtual
		if box, err := e.Open(t.Context(), spec); err == nil {
			t.Errorf("opened a box that should fail with %q", c.want)
			fixture.Must(t, box.Close())
		} else if left, _ := e.Leftovers().List(t.Context()); !strings.Contains(err.Error(), c.want) || len(left) > 0 {
			t.Errorf("got %v, which left %v; want %q", err, left, c.want)
		}
	}

	t.Run("dropped limits", func(t *testing.T) {
		box, err := engine(t, meddle(t, genuine, func(c *creation) string {
			c.HostConfig.Resources = container.Resources{}
			return ""
		})).Open(t.Context(), spec)
		fixture.Must(t, err)
		defer box.Close()
		if by := box.Enforcement(); by.Memory != sandbox.Watchdog || by.Pids != sandbox.Rlimit {
			t.Errorf("without a cgroup's limits the box claims %+v", by)
		}
	})

	t.Run("SELinux", func(t *testing.T) {
		e := engine(t, meddle(t, genuine, func(c *creation) string {
			if slices.Contains(c.HostConfig.SecurityOpt, "label=disable") {
				return ""
			}
			return "exec /run/cordon/init: permission denied"
		}))
		if _, err := e.Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), "execution.selinux_label") {
			t.Errorf("a denial gave %v", err)
		}
		e.SELinuxLabel = "disable"
		box, err := e.Open(t.Context(), spec)
		fixture.Must(t, err)
		fixture.Must(t, box.Close())
	})
}
