package main

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rogpeppe/go-internal/testscript"

	"cordon/internal/testenv"
	"cordon/internal/testenv/daemons"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox/packed"
)

// engineConfigs return the [execution] table that chooses each engine, after starting its daemon.
var engineConfigs = map[string]func(t *testing.T) string{
	"runc":       func(t *testing.T) string { return runtimeConfig(t, "runc") },
	"runsc":      func(t *testing.T) string { return runtimeConfig(t, "runsc") },
	"docker":     func(t *testing.T) string { return daemonConfig("docker", daemons.Docker(t)) },
	"podman":     func(t *testing.T) string { return daemonConfig("docker", daemons.Podman(t)) },
	"containerd": func(t *testing.T) string { return daemonConfig("containerd", daemons.Containerd(t)) },
}

func runtimeConfig(t *testing.T, runtime string) string {
	if _, err := exec.LookPath(runtime); err != nil {
		t.Skipf("engine oci: %v", err)
	}
	return fmt.Sprintf("[execution]\nengine = \"oci\"\nruntime = %q\n", runtime)
}

func daemonConfig(engine string, d *daemons.Daemon) string {
	return fmt.Sprintf("[execution]\nengine = %q\nsocket = %q\n", engine, d.Socket)
}

// TestEngines runs a user's day on each engine. The conformance suite has the details.
func TestEngines(t *testing.T) {
	testenv.NeedNamespaces(t)
	t.Parallel()
	for name, config := range engineConfigs {
		if testenv.Repeating() && (name == "docker" || name == "containerd") {
			continue // only root can start their daemons
		}
		t.Run(name, func(t *testing.T) {
			config := config(t)
			t.Run("scripts", func(t *testing.T) {
				runScripts(t, testscript.Params{Files: []string{"testdata/engines/step.txtar", "testdata/engines/stage.txtar", "testdata/engines/shared.txtar", "testdata/engines/roles.txtar"}}, config)
			})
			t.Run("killed", func(t *testing.T) { testKilledOwner(newUserOf(t, config).prepared()) })
			t.Run("links", func(t *testing.T) { testOverlappingSteps(newUserOf(t, config).prepared()) })
			t.Run("modes", func(t *testing.T) { testClosedImage(newUserOf(t, config)) })
			t.Run("stopped", func(t *testing.T) { testStoppedOwner(newUserOf(t, config).prepared()) })
		})
	}
}

func newUserOf(t *testing.T, config string) *user {
	u := newUser(t)
	configure(t, u.dir, config)
	return u
}

func testKilledOwner(u *user) {
	live := u.start("run", "sh", "-c", "touch ready; until [ -e finish ]; do sleep 0.1; done")
	r := u.start("run", "sh", "-c", "echo planted > .envrc; touch ready; sleep 600")
	must(u, r.Process.Kill())
	u.ends(r, -1, "unknown")
	testenv.Eventually(u, "the planted file is set aside", func() bool { return u.exists(".envrc.cordon-held") })
	u.expect(`cordon run true; ls "$CORDON_HOME/steps" | wc -l; cordon doctor | grep -c containers || true; touch finish`, "1\n0\n")
	if err := live.Wait(); err != nil {
		u.Errorf("the live step ended with %v\n%s", err, &live.said)
	}
	u.expect(`find "$CORDON_HOME" -path '*/boxes/*'`, "")
}

// testClosedImage runs an image with files that, by their owners and modes, no step could use, and with volumes.
func testClosedImage(u *user) {
	programs := packed.Dir(fixture.Programs(u, "/bin/sh", "/bin/ls", "/bin/touch"))
	must(u, os.WriteFile(u.project+"/base.tar", fixture.Archive(u, programs, "localhost/base:1").Bytes(), 0o644))
	base, err := tarball.ImageFromPath(u.project+"/base.tar", nil)
	must(u, err)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	const script = "#!/bin/sh\necho ran\n"
	for _, h := range []tar.Header{
		{Typeflag: tar.TypeDir, Name: "private/", Mode: 0o700},
		{Name: "private/tool", Mode: 0o700, Uid: 7, Size: int64(len(script))},
		{Typeflag: tar.TypeLink, Name: "private/twin", Linkname: "private/tool", Mode: 0o700},
		{Typeflag: tar.TypeFifo, Name: "private/pipe", Mode: 0o666},
	} {
		must(u, w.WriteHeader(&h))
		_, err = w.Write([]byte(script[:h.Size]))
		must(u, err)
	}
	must(u, w.Close())
	image, err := mutate.AppendLayers(base, static.NewLayer(archive.Bytes(), types.OCIUncompressedLayer))
	must(u, err)
	image, err = mutate.Config(image, v1.Config{Volumes: map[string]struct{}{"/private": {}, u.project + "/absent": {}}})
	must(u, err)
	must(u, tarball.WriteToFile(u.project+"/closed.tar", name.MustParseReference("localhost/closed:1"), image))
	u.sh("cordon image import --name closed closed.tar")
	u.expect("cordon run --image closed sh -c '/private/tool; /private/twin; test -e absent && echo made; cd /private; touch new 2>/dev/null; ls' 2>said || cat said", "ran\nran\ntool\ntwin\n")
}

// testOverlappingSteps has one step move protected links, if it can, while another starts.
func testOverlappingSteps(u *user) {
	u.sh("mkdir conf; echo SECRET > conf/dev; touch env.sh other.sh; ln -s conf/dev .env; ln -s env.sh .envrc")
	const wait = "touch ready; until [ -e finish ]; do sleep 0.1; done"
	harmless := u.start("run", "sh", "-c", wait)
	// A link that has been put back is as good as ever.
	u.expect("cordon run rm -f .env 2>/dev/null || true; cordon run cat conf/dev 2>/dev/null; touch finish", "")
	u.ends(harmless, 0, "succeeded")

	u.sh("rm finish")
	hostile := u.start("run", "sh", "-c", "rm .env .envrc && ln -s other.sh .envrc; "+wait)
	u.expect("cordon run --engine native cat conf/dev 2>/dev/null || test $? = 125; touch finish", "")
	must(u, hostile.Wait())
	u.expect("cordon run true 2>/dev/null; readlink .env .envrc", "conf/dev\nenv.sh\n")
}

// testStoppedOwner watches a file, since the host cannot see every engine's processes.
func testStoppedOwner(u *user) {
	r := u.start("run", "--timeout", "3s", "sh", "-c", "touch ready; while :; do echo >> beat; sleep 0.1; done")
	must(u, r.Process.Signal(syscall.SIGSTOP))
	testenv.Eventually(u, "the step has ended", func() bool {
		info, err := os.Stat(u.project + "/beat")
		return err == nil && time.Since(info.ModTime()) > 2*time.Second
	})
	must(u, r.Process.Signal(syscall.SIGCONT))
	u.ends(r, 124, "timed_out")
}

func TestDaemons(t *testing.T) {
	if testenv.Repeating() {
		return // only root can start them
	}
	t.Parallel()
	for engine, start := range map[string]func(testing.TB) *daemons.Daemon{"docker": daemons.Docker, "containerd": daemons.Containerd} {
		t.Run(engine, func(t *testing.T) {
			u, d := newUser(t).prepared(), start(t)
			configure(t, u.dir, daemonConfig(engine, d))
			testAbandoned(u, daemonConfig(engine, d))
			testKilledWhileStarting(u)
			testDyingDaemon(u, d)
		})
	}
}

func testAbandoned(u *user, config string) {
	other := &user{u.T, u.dir + "/other", u.dir + "/other/p", environment(u, u.dir+"/other")}
	configure(u, other.prepared().dir, config)
	for _, owner := range []*user{u, other} {
		r := owner.start("run", "sh", "-c", "touch ready; sleep 600")
		must(u, r.Process.Kill())
		owner.ends(r, -1, "unknown")
	}
	const listed = `cordon doctor %s | grep -Ec '^%s +containers +%s cordon-[a-z2-7]+($|;)' || true`
	left, removed := fmt.Sprintf(listed, "", "note", "dead steps left"), fmt.Sprintf(listed, "--clean", "ok", "removed")
	u.expect(left+";"+left+";"+removed+";"+left, "1\n1\n1\n0\n")
	other.expect(left+"; cordon run true;"+left, "1\n0\n")
}

// testKilledWhileStarting is for root, whose workspace is mounted on the host for that moment.
func testKilledWhileStarting(u *user) {
	mounted := func() bool {
		table, _ := os.ReadFile("/proc/self/mountinfo")
		return strings.Contains(string(table), filepath.Base(u.dir)+"/p ")
	}
	cmd := u.command("cordon", "run", "sleep", "600")
	must(u, cmd.Start())
	testenv.Eventually(u, "the workspace is mounted", mounted)
	_, _ = cmd.Process.Kill(), cmd.Wait()
	testenv.Eventually(u, "it is unmounted", func() bool { return !mounted() })
}

func testDyingDaemon(u *user, d *daemons.Daemon) {
	marker := rand.Text()
	r := u.start("run", "sh", "-c", `echo planted > .envrc; touch ready; sleep 600; : "$0"`, marker)
	d.Kill()
	if u.ends(r, 125, "sandbox_error"); !strings.Contains(r.said.String(), d.Socket) || !strings.Contains(r.said.String(), ".envrc.cordon-held") || !u.exists(".envrc.cordon-held") {
		u.Errorf("with its daemon dead, the step said %q", &r.said)
	}
	if pids := testenv.Processes(marker); len(pids) > 0 {
		u.Errorf("processes %v outlived the step", pids)
	}
	u.expect(`cordon run touch ran 2>said || echo $?; grep -c 'nothing listens' said; test ! -e ran`, "125\n1\n")
	must(u, d.Restart())
	u.expect(`cordon run true; cordon doctor | grep -c containers || true`, "0\n")
}
