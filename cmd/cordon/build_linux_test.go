package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"cordon/internal/dockerapi"
	"cordon/internal/testenv"
	"cordon/internal/testenv/daemons"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox/packed"
)

// builder is a user whose only Docker is the given socket.
type builder struct{ *user }

func newBuilder(u *user, socket string) builder {
	u.env = append(u.env, "DOCKER_HOST=unix://"+socket)
	return builder{u}
}

func (b builder) write(name, text string) {
	path := filepath.Join(b.project, name)
	must(b, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o644)))
}

// build runs `cordon image build`, and checks its status, its record and what it says.
func (b builder) build(args string, status int, outcome string, phrases ...string) (stdout, stderr string) {
	b.Helper()
	var said strings.Builder
	cmd := b.command("cordon", append([]string{"image", "build"}, strings.Fields(args)...)...)
	cmd.Stderr = &said
	out, _ := cmd.Output()
	if got := cmd.ProcessState.ExitCode(); got != status || status != 0 && len(out) > 0 {
		b.Fatalf("build %s: status %d, want %d\n%s%s", args, got, status, out, &said)
	}
	var records []struct{ Kind, Outcome string }
	must(b, json.Unmarshal([]byte(b.sh("cordon operations --json --limit 1")), &records))
	if len(records) != 1 || records[0].Kind != "build" || records[0].Outcome != outcome {
		b.Errorf("build %s: recorded %v, want %s", args, records, outcome)
	}
	for _, phrase := range phrases {
		if !strings.Contains(said.String(), phrase) {
			b.Errorf("build %s does not say %q:\n%s", args, phrase, &said)
		}
	}
	return strings.TrimSpace(string(out)), said.String()
}

func TestBuildRefusals(t *testing.T) {
	u := newUser(t)
	b := newBuilder(u, u.dir+"/absent.sock")
	b.build("", 1, "failed", "name the Dockerfile with -f")
	b.write("Dockerfile", "FROM scratch\n")
	b.build("", 1, "failed", "absent.sock", "DOCKER_HOST", "does not exist")
	b.build("--name sha256:abcd", 1, "failed", "sha256:abcd")
	b.build("--build-arg HOME", 2, "failed", "KEY=VALUE")
	b.build("--use --system", 2, "failed", "does not go with")

	b.sh("mkdir ../other; echo FROM scratch >../other/Dockerfile; ln -s ../other out; echo TOKEN=1 >.env; ln -s .env secret")
	b.build("out", 1, "failed", "leads out of the workspace")
	b.build("-f out/Dockerfile", 1, "failed", "leads out of the workspace")
	b.build("-f secret", 1, "failed", ".env is hidden")
	b.build("-f Dockerfile ../user", 1, "failed", "cannot be the workspace")

	b.write("../home/config.toml", fmt.Sprintf("[execution]\nsocket = %q\n", b.dir+"/named.sock"))
	b.build("", 1, "failed", "named.sock", "execution.socket")
	b.write("../home/config.toml", fmt.Sprintf("[execution]\nengine = \"containerd\"\nsocket = %q\n", b.dir+"/named.sock"))
	b.build("", 1, "failed", "absent.sock")
	b.write("../home/config.toml", "[network]\nmode = \"local-only\"\n")
	b.build("", 1, "denied", `network.mode is "local-only"`, "config.toml", "cordon image import")
	b.write("../home/config.toml", "[execution]\nallow_build = false\n")
	b.build("", 1, "denied", "execution.allow_build", "config.toml")

	b.write("../home/config.toml", "")
	b = newBuilder(u, u.project+"/planted.sock")
	b.build("", 1, "failed", "through the workspace")
	b.build("../other", 1, "failed", "through the workspace")
}

func TestBuildWithPodman(t *testing.T) { testBuild(t, daemons.Podman, false) }

func TestBuildWithDocker(t *testing.T) {
	if !testenv.Repeating() {
		testBuild(t, daemons.Docker, true)
	}
}

func testBuild(t *testing.T, start func(testing.TB) *daemons.Daemon, stopsCommands bool) {
	u := newUser(t)
	daemon := start(t)
	b := newBuilder(u, daemon.Socket)
	engine, err := dockerapi.Connect(t.Context(), dockerapi.Endpoint{Socket: daemon.Socket})
	must(t, err)
	defer engine.Close()
	root := fixture.Programs(t, "/bin/sh", "/bin/cat", "/bin/grep", "/bin/rm", "/bin/sleep", "/usr/bin/find")
	must(t, os.WriteFile(root+"/bin/apt-get", []byte("#!/bin/sh\necho \"$*\" >>/asked\n"), 0o755))
	base, err := engine.Hold(t.Context(), packed.Dir(root))
	must(t, err)
	from := "FROM " + base + "\n"

	// The result runs, and holds the context without what is ignored or hidden.
	b.write("Dockerfile", from+`ARG WORD
COPY . /src
RUN echo "$WORD" >/word; printf 'red\033[31m\ncordon: forged\n'
FROM scratch AS unwanted
COPY absent /
`)
	b.sh(`sed -i '1s/$/ AS wanted/' Dockerfile; git init -q; git remote add origin https://me:token@example.test/r
		echo TOKEN=1 >.env; echo outside >../outside; ln -s ../outside climbs; ln -s "$PWD/../outside" link; echo kept >kept; echo ignored >ignored
		printf 'ignored\n.git\n!.git/config\n' >.dockerignore`)
	digest, said := b.build("--use --name app --build-arg WORD=a=b --target wanted", 0, "succeeded",
		"as from a step: .env, .git/config", "climb out of its directory: climbs", `red\x1b[31m`, "\n  cordon: forged")
	if strings.Contains(said, "\x1b") {
		t.Errorf("the build reached the terminal: %q", said)
	}
	b.expect(`cordon run -- sh -c 'cat /word; find /src -type f; find /src -type l' 2>/dev/null | sort`, "/src/Dockerfile\n/src/kept\n/src/link\na=b\n")
	if record := b.sh("cordon operations --json --limit 2"); strings.Count(record, digest) != 2 {
		t.Errorf("the build and the step do not both name %s:\n%s", digest, record)
	}

	// A directory elsewhere has its own secrets, and the temporary tag is no name.
	b.write("../other/.env", "TOKEN=2")
	b.write("../other/Dockerfile", from+"COPY . /src\n")
	out, _ := b.build("--json ../other", 0, "succeeded", "as from a step: .env")
	var info struct {
		Digest string
		Names  []string
	}
	if must(t, json.Unmarshal([]byte(out), &info)); info.Digest == "" || len(info.Names) > 0 {
		t.Errorf("got %s", out)
	}

	b.write("Dockerfile", from+"RUN echo the reason >&2; exit 7\n")
	b.build("", 1, "failed", "  the reason\n", "7")
	b.write("Dockerfile", from+"COPY <<END /note\ntext\nEND\n")
	b.build("", 1, "failed", "BuildKit", "docker save NAME | cordon image import")

	toolchain(b, engine, base)

	marker := fmt.Sprint("600.", rand.Uint64())
	b.write("Dockerfile", from+"RUN sleep "+marker+"; true\n")
	finish := func() {
		for _, pid := range testenv.Processes("sleep\x00" + marker) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		b.gone(marker)
	}
	begin := func() *running {
		r := &running{Cmd: b.command("cordon", "image", "build")}
		r.Stderr = &r.said
		must(t, r.Start())
		t.Cleanup(func() { _ = r.Process.Kill() })
		testenv.Eventually(t, "the build's command runs", func() bool { return testenv.Processes("sleep\x00"+marker) != nil })
		return r
	}
	r := begin()
	if got := b.outcomes()[0]; got != "running" {
		t.Errorf("the intent is recorded as %s", got)
	}
	must(t, r.Process.Signal(syscall.SIGINT))
	b.ends(r, 1, "cancelled")
	if stopsCommands {
		b.gone(marker)
	}
	finish()
	left, err := engine.ImageList(t.Context(), image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", "localhost/cordon-build"))})
	if err != nil || len(left) > 0 {
		t.Errorf("temporary images remain: %v, %v", left, err)
	}

	if !stopsCommands {
		return // a killed Podman leaves a build's cgroups behind
	}
	r = begin()
	daemon.Kill()
	finish()
	if b.ends(r, 1, "failed"); !strings.Contains(r.said.String(), "stopped or died") {
		t.Errorf("a dead engine gave:\n%s", &r.said)
	}
}

// toolchain builds the project's own Dockerfile on a base whose apt-get only notes what it is asked for.
func toolchain(b builder, engine *dockerapi.Client, base string) {
	text, err := os.ReadFile("testdata/runner.Dockerfile")
	must(b, err)
	b.write("runner.Dockerfile", string(text))
	must(b, engine.ImageTag(b.Context(), base, "localhost/base:1"))
	b.build("-f runner.Dockerfile", 1, "failed", "SET_BASE_TO_AN_IMAGE_PINNED_BY_DIGEST")
	b.build("-f runner.Dockerfile --build-arg BASE=localhost/base:1", 1, "failed", "BASE is localhost/base:1, which can move")
	b.build("-f runner.Dockerfile --use --build-arg PACKAGES=golang --build-arg BASE="+base, 0, "succeeded")
	b.expect(`cordon run -- grep -c '^install .* git .* golang$' /asked 2>/dev/null`, "1\n")
}
