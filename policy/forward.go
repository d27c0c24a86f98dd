package policy

import (
	"fmt"
	"path"
	"strings"
)

const keyForward = "journal.forward"

// The protocols of a Logger.
const (
	Journald = "journald"
	Syslog   = "syslog"
)

// maxSocketPath is what a socket's address holds on every system.
const maxSocketPath = 103

// Logger is a local service that gets a copy of each record.
type Logger struct{ Protocol, Socket string }

// loggers joins the managed files' lists, so that no file can divert what another one sends.
func (m *merger) loggers() (all []Logger) {
	for _, item := range m.union(keyForward, m.managed) {
		protocol, socket, _ := strings.Cut(item, ":")
		all = append(all, Logger{protocol, socket})
	}
	return all
}

// readLogger fills in the protocol's usual socket.
func readLogger(s string) (string, error) {
	protocol, socket, named := strings.Cut(s, ":")
	usual := map[string]string{Journald: "/run/systemd/journal/socket", Syslog: "/dev/log"}[protocol]
	if !named {
		socket = usual
	}
	if usual == "" || !path.IsAbs(socket) || strings.HasPrefix(socket, "//") || hasControl(socket) || len(socket) > maxSocketPath {
		return "", wrongType(s, fmt.Sprintf(`"journald" or "syslog", or either with a local socket's path of at most %d bytes, such as "syslog:/run/audit.sock"`, maxSocketPath))
	}
	return protocol + ":" + socket, nil
}
