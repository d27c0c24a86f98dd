package boxinit

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Host is Serve with no box: commands have all of the caller's files, network and rights.
// They still end with their deadline and with their owner, unless they mean not to.
func Host() error {
	if err := closeOnExec(); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("adopt the commands' orphans: %w", err)
	}
	return serve(controlFD, children{}, func(s *supervisor, taskLists []int) error {
		s.needThreads()
		if err := os.Chdir("/"); err != nil {
			return err
		}
		return limit(s.setup, taskLists)
	})
}
