package gitstep

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cordon/internal/capture"
	"cordon/sandbox"
)

// Host is what publishing needs from the runner.
type Host struct {
	// Open opens a box from the step's image with these mounts, and none of the workspace's.
	Open func(mounts []sandbox.Mount) (sandbox.Box, error)
	Env  []string // the image's environment
	Init string   // the path of cordon-init
	ID   string   // the operation, which names rescued refs
}

const (
	inspectorDir     = "/run/cordon/inspect"
	untrustedObjects = "/run/cordon/untrusted"
	realObjects      = "/run/cordon/objects"
	maxListing       = 128 << 20
	inspectorTimeout = time.Hour
)

// inspector runs the image's Git in a box that the step never touched, on a repository
// with no configuration, hooks or refs. It opens that box when it is first needed.
type inspector struct {
	host Host
	repo *repo
	box  sandbox.Box
}

func (in *inspector) dir() string { return filepath.Join(in.repo.dir, "inspect") }

func (in *inspector) open() error {
	r := in.repo
	config := "[core]\nbare = true\nrepositoryformatversion = 1\n"
	if r.HashSize == sha256.Size {
		config += "[extensions]\nobjectformat = sha256\n"
	}
	files := tree{
		"HEAD": {data: []byte("ref: refs/heads/none\n")}, "config": {data: []byte(config)},
		alternates: {data: []byte(realObjects + "\n")},
	}
	if shallow, err := r.readReal("shallow", maxBytes); err == nil {
		files["shallow"] = file{data: shallow}
	}
	if err := errors.Join(os.RemoveAll(in.dir()), files.write(in.dir(), "refs", "objects/pack", "loose")); err != nil {
		return err
	}
	var err error
	in.box, err = in.host.Open([]sandbox.Mount{
		{Kind: sandbox.Bind, Source: in.dir(), Target: inspectorDir},
		{Kind: sandbox.Bind, Source: r.private + "/objects", Target: untrustedObjects, ReadOnly: true},
		{Kind: sandbox.Bind, Source: r.Common + "/objects", Target: realObjects, ReadOnly: true},
	})
	return err
}

func (in *inspector) close() {
	if in.box != nil {
		_ = in.box.Close() // its results are in hand
	}
}

// pipe runs Git. env holds further variables.
func (in *inspector) pipe(stdin io.Reader, stdout io.Writer, env []string, args ...string) error {
	if in.box == nil {
		if err := in.open(); err != nil {
			return err
		}
	}
	stderr := capture.New(2048, 0)
	p, err := in.box.Start(sandbox.Command{
		Args: append([]string{"git"}, args...), Dir: inspectorDir, Timeout: inspectorTimeout,
		Env:   append(append([]string{"GIT_DIR=" + inspectorDir, "GIT_CONFIG_NOSYSTEM=1", "GIT_LITERAL_PATHSPECS=1"}, env...), in.host.Env...),
		Stdin: stdin, Stdout: stdout, Stderr: stderr,
	})
	if err != nil {
		return err
	}
	result, err := p.Wait()
	switch {
	case err != nil:
		return err
	case result.Cause == sandbox.NotFound:
		return errors.New("the image has no Git to check the step's work with")
	case result.Cause == sandbox.OutOfMemory:
		return fmt.Errorf("git %s ran out of memory", args[0])
	case result.Cause != sandbox.Exited || result.Status != 0:
		said, _ := stderr.Text()
		return fmt.Errorf("git %s: status %d: %s", args[0], result.Status, strings.TrimSpace(said))
	}
	return nil
}

// git runs Git with lines as its input, and returns its output.
func (in *inspector) git(lines []string, args ...string) (string, error) {
	var out boundedBuffer
	var stdin io.Reader
	if len(lines) > 0 {
		stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	}
	err := in.pipe(stdin, &out, nil, args...)
	return out.text.String(), err
}

// boundedBuffer keeps a crafted tree, whose listing grows exponentially, from filling the host's memory.
type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > maxListing {
		return 0, fmt.Errorf("the listing is longer than %d MiB", maxListing>>20)
	}
	return b.text.Write(p)
}
