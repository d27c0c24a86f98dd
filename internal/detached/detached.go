// Package detached runs a transaction in a session of its own, beyond the reach of whatever kills Cordon.
package detached

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"cordon/internal/locktx"
	"cordon/internal/wire"
)

// Conflict means that something was changed meanwhile, so nothing was written. It says what.
type Conflict string

func (c Conflict) Error() string { return string(c) }

// Run has the cordon-init at init play a role, and waits for it. The locks last until both processes are gone.
func Run(init, role string, input io.Reader, locks ...*os.File) error {
	cmd := exec.Command(init, role, wire.Version)
	cmd.Stdin, cmd.ExtraFiles, cmd.SysProcAttr = input, locks, &syscall.SysProcAttr{Setsid: true}
	said, err := cmd.CombinedOutput()
	message := strings.TrimSpace(string(said))
	if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() == locktx.ConflictStatus {
		return Conflict(message)
	} else if err != nil && message != "" {
		return errors.New(message)
	}
	return err
}
