// Package forward sends the journal's changes to journald or syslog, through a local datagram socket.
//
// Neither protocol has an answer. A message has reached the daemon's queue, and the daemon may still drop it.
package forward

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"cordon/internal/journal"
	"cordon/policy"
)

const (
	// partSize keeps a message under 4 KiB, beyond which loggers start to cut or hide one.
	partSize = 3000
	// Informational messages of the authpriv facility.
	facility, severity = 10, 6
)

// patience is how long a logger's queue may stay full.
var patience = 5 * time.Second

// Send gives the event to every logger, also after one has failed.
func Send(loggers []policy.Logger, event journal.Event) error {
	var errs []error
	for _, logger := range loggers {
		err := send(logger, event)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = fmt.Errorf("it took no message for %s", patience)
		} else if cause := new(os.SyscallError); errors.As(err, &cause) {
			err = cause.Err
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("managed policy sends every record to %s, but %s failed: %w; ask your administrator to check that service",
				logger.Protocol, logger.Socket, err))
		}
	}
	return errors.Join(errs...)
}

func send(logger policy.Logger, event journal.Event) error {
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Net: "unixgram", Name: logger.Socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	err = conn.SetWriteDeadline(time.Now().Add(patience))
	for _, message := range messages(event) {
		if err != nil {
			break
		} else if logger.Protocol == policy.Journald {
			_, err = fmt.Fprintf(conn, "MESSAGE=%s\nSYSLOG_IDENTIFIER=cordon\nSYSLOG_FACILITY=%d\nPRIORITY=%d\nCORDON_EVENT=%s\n", message, facility, severity, event.Name)
		} else {
			_, err = fmt.Fprintf(conn, "<%d>%s cordon[%d]: %s", facility<<3|severity, time.Now().Format(time.Stamp), os.Getpid(), message)
		}
	}
	return err
}

// messages are printable ASCII, as sealed records are, so none can start a line or a field.
// The head comes before the record, which may hold text that looks like one.
func messages(event journal.Event) (all []string) {
	start := fmt.Sprintf("event=%s uid=%d head=%s", event.Name, os.Geteuid(), event.Head)
	parts := slices.Collect(slices.Chunk(event.Sealed, partSize))
	for i, part := range parts {
		all = append(all, fmt.Sprintf("%s record=%s part=%d/%d", start, part, i+1, len(parts)))
	}
	if all == nil {
		return []string{start}
	}
	return all
}
