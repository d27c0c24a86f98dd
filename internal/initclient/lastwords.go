package initclient

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
)

// LastWords is a Container's error, from what its programs wrote to stderr and the first one's exit status.
func LastWords(said []byte, status int) error {
	const longest = 1024
	for line := range strings.Lines(string(said)) {
		if line = strings.TrimSpace(line); line != "" && !strings.Contains(line, "level=warning") {
			return errors.New(line[:min(len(line), longest)])
		}
	}
	if status == 128+int(syscall.SIGKILL) {
		return errors.New("something outside Cordon stopped or killed its container")
	} else if status != 0 {
		return fmt.Errorf("cordon-init: status %d", status)
	}
	return nil
}
