package imagebuild

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"cordon/internal/dockerapi"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

func TestWhatIsSent(t *testing.T) {
	for _, c := range []struct{ name, script, sent, failure string }{
		{"exceptions", `mkdir -p a/b c; touch a/b/keep a/b/drop c/x.go c/y; printf 'a\nc\nDockerfile\n!a/b/keep\n!**/*.go' >.dockerignore`, "a/b/keep c/x.go", ""},
		{"the Dockerfile's own ignore file", `touch a b; echo a >.dockerignore; printf 'b\nDocker*' >Dockerfile.dockerignore`, "a", ""},
		{"Podman's ignore file", `touch a b; echo a >.containerignore`, "Dockerfile b", ""},
		{"hidden, by any name", `mkdir private; touch private/key secret; ln secret hard; ln -s secret soft; echo '!secret' >.dockerignore`, "Dockerfile soft", ""},
		{"links and pipes", `mkdir d; ln -s /etc d/absolute; ln -s .. d/top; ln -s ../.. d/above; mkfifo pipe`, "Dockerfile d/ d/absolute d/top", ""},
		{"reserved names", `echo x >.cordon.Dockerfile; touch .cordon.Dockerfile.dockerignore`, "Dockerfile", ""},
		{"a bad pattern", `echo '[' >.dockerignore`, "", "correct its patterns"},
		{"an ignore file that is a secret", `touch secret; ln secret .dockerignore`, "", "is hidden"},
		{"an ignore file elsewhere", `ln -s ../x .dockerignore`, "", "leads out of the workspace"},
		{"a Dockerfile that is a pipe", `rm Dockerfile; mkfifo Dockerfile`, "", "not a regular file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := testenv.TempDir(t)
			fixture.Must(t, exec.Command("sh", "-ec", `cd "$0"; echo FROM scratch >Dockerfile; `+c.script, dir).Run())
			f, err := Source{Dir: dir, File: dir + "/Dockerfile", Workspaces: []string{dir}, Hidden: []string{dir + "/secret", dir + "/private"}}.open()
			if c.failure != "" {
				fixture.Fails(t, err, c.failure)
				return
			}
			fixture.Must(t, err)
			defer f.root.Close()
			var archive bytes.Buffer
			fixture.Must(t, f.pack(&archive, func(string) {}))
			var names []string
			for r := tar.NewReader(&archive); ; {
				h, err := r.Next()
				if errors.Is(err, io.EOF) {
					break
				}
				fixture.Must(t, err)
				names = append(names, h.Name)
			}
			if want := append([]string{sentDockerfile, dockerIgnore}, strings.Fields(c.sent)...); !slices.Equal(names, want) {
				t.Errorf("sent %q, want %q", names, want)
			}
		})
	}
}

func TestOutputIsWholeLinesOfText(t *testing.T) {
	var lines []string
	out := output{print: func(line string) { lines = append(lines, line) }}
	for _, m := range []dockerapi.Message{
		{Stream: "one "}, {Stream: "\x1b[91mline\r\n\x1b[0m"}, {Status: "Downloading", Progress: "[=> ]"}, {ID: "ab12", Status: "Pull complete"}, {Stream: "\x1b]0;title\a"},
	} {
		fixture.Must(t, out.show(m))
	}
	if out.flush(); !slices.Equal(lines, []string{"  one line", "  ab12 Pull complete", `  \x1b]0;title\a`}) {
		t.Errorf("got %q", lines)
	}
}

func TestBuildKitIsBlamedOnlyForItsSyntax(t *testing.T) {
	for dockerfile, want := range map[string]bool{
		"RUN --mount=type=cache,target=/c make": true, "COPY --from=a --link x y": true, "FROM --platform=$BUILDPLATFORM x": true,
		"COPY --from=a x y": false, "RUN cc --link x": false,
	} {
		if got := strings.Contains(explain(errors.New("refused"), "f", []byte(dockerfile)).Error(), "BuildKit"); got != want {
			t.Errorf("%s: %v", dockerfile, got)
		}
		if err := explain(errors.New("exit status 2"), "f", []byte(dockerfile)); strings.Contains(err.Error(), "BuildKit") {
			t.Errorf("a command's own failure gave %v", err)
		}
	}
}
