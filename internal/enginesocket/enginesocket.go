// Package enginesocket judges and dials the local socket of a container engine, and says why one does not answer.
package enginesocket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cordon/internal/linkpath"
)

// Patience is how long an engine may take over its first answer. A socket may have to start it first.
const Patience = 20 * time.Second

// Dial connects to the Unix socket at path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", path)
}

// CheckOutside refuses an absolute path that lies in the canonical workspace, or passes through a link there.
// An empty workspace refuses nothing.
func CheckOutside(workspace, path string) error {
	if workspace == "" {
		return nil
	}
	inside, err := linkpath.Enters(workspace, path)
	if err != nil {
		return fmt.Errorf("%w; check the path and the permissions of its directories", err)
	}
	if inside != "" {
		return fmt.Errorf("%s is reached through the workspace, where a step could replace it; keep it outside %s", path, workspace)
	}
	return nil
}

// Diagnose gives the cause and the fix after a call on the socket failed with failure.
// It dials again, because the client libraries drop the system's error.
func Diagnose(path string, failure error) error {
	err := probe(path)
	info, statErr := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the socket does not exist (%w); start the engine, or set execution.socket to its socket", syscall.ENOENT)
	case statErr == nil && info.Mode().Type() != fs.ModeSocket:
		return errors.New("it is not a socket; set execution.socket to the engine's socket")
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w for uid %d; ask for access to the socket and to %s (a new group needs a new login), or use a rootless engine",
			fs.ErrPermission, os.Geteuid(), filepath.Dir(path))
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET):
		return errors.New("nothing listens on the socket, so the engine has stopped or died; start it again")
	case err != nil:
		return fmt.Errorf("%w; check the socket's path, and that the engine is running", err)
	case errors.Is(failure, context.DeadlineExceeded):
		return fmt.Errorf("the engine gave no answer in %v or more; restart it, or try again when it is less busy", Patience)
	}
	return fmt.Errorf("%w; check that the socket is this engine's, and look in the engine's log", failure)
}

// probe lingers, because a dying engine still takes connections for a moment, and then resets them.
func probe(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	conn, err := Dial(ctx, path)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(time.Second))
	if _, err := conn.Read(make([]byte, 1)); errors.Is(err, syscall.ECONNRESET) {
		return err
	}
	return nil
}
