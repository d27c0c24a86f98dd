package daemons

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox/packed"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

// Only Podman has a rootless form here.
func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

func TestNothingIsLeftOfAKilledDaemonAndItsContainer(t *testing.T) {
	const image = "localhost/sleep:1"
	archive := t.TempDir() + "/image.tar"
	fixture.Must(t, os.WriteFile(archive, fixture.Archive(t, packed.Dir(fixture.Programs(t, "/bin/sleep")), image).Bytes(), 0o600))
	load, run := "load --input "+archive, "run --detach --network=none "+image
	for _, engine := range []struct {
		name            string
		start           func(testing.TB) *Daemon
		tool, load, run string
	}{
		{"podman", Podman, "podman --url unix://%s", load, run},
		{"docker", Docker, "docker --host unix://%s", load, run},
		{"containerd", Containerd, "ctr --address %s --namespace cordon", "images import " + archive,
			fmt.Sprintf("run --detach --null-io %s sleep-%d", image, os.Getpid())},
	} {
		if engine.name != "podman" && testenv.Repeating() {
			continue
		}
		t.Run(engine.name, func(t *testing.T) {
			d := engine.start(t)
			own, _ := os.Stat("/proc/self/ns/net")
			if its, err := d.server.network.Stat(); err != nil || os.SameFile(own, its) {
				t.Fatalf("the daemon has no network namespace of its own (%v)", err)
			}
			marker := fmt.Sprintf("600.%d", os.Getpid())
			for _, command := range []string{engine.load, engine.run + " /bin/sleep " + marker} {
				_, err := d.list(strings.Fields(fmt.Sprintf(engine.tool, d.Socket) + " " + command)...)
				fixture.Must(t, err)
			}
			if d.Kill(); answers(d.Socket) {
				t.Error("a killed daemon answers")
			}
			if testenv.Processes(marker) == nil {
				t.Error("the container did not outlive its daemon")
			}
			fixture.Must(t, d.Stop())
			if _, err := os.Stat(d.dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s remains (%v)", d.dir, err)
			}
			if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), d.dir) {
				t.Errorf("mounts remain:\n%s", mounts)
			}
			if pids := slices.Concat(testenv.Processes(d.dir), testenv.Processes(marker)); pids != nil {
				t.Errorf("processes %v remain", pids)
			}
		})
	}
}
