package forward

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"cordon/internal/journal"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func listen(t *testing.T, protocol string) (policy.Logger, *net.UnixConn) {
	dir, err := os.MkdirTemp("", "log") // short enough for an address
	fixture.Must(t, err)
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: dir + "/socket"})
	fixture.Must(t, err)
	t.Cleanup(func() { _, _ = conn.Close(), os.RemoveAll(dir) })
	fixture.Must(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	return policy.Logger{Protocol: protocol, Socket: dir + "/socket"}, conn
}

func TestLongRecordArrivesInParts(t *testing.T) {
	const message = `event=outcome uid=\d+ head=cordon-head-v1:\S+ record=(.*) part=\d/3`
	sealed := `{"id":"` + strings.Repeat("ab part=1/1 ", 600) + `"}`
	for protocol, pattern := range map[string]string{
		policy.Syslog:   `^<86>\w{3} [ \d]\d \d\d:\d\d:\d\d cordon\[\d+\]: ` + message + `$`,
		policy.Journald: `^MESSAGE=` + message + `\n([A-Z_]+=\w+\n)+$`,
	} {
		logger, conn := listen(t, protocol)
		gone := policy.Logger{Protocol: protocol, Socket: logger.Socket + "-gone"}
		fixture.Fails(t, Send([]policy.Logger{gone, logger}, journal.Event{Name: journal.EventOutcome, Sealed: []byte(sealed)}), gone.Socket)
		var joined string
		for range 3 {
			datagram := make([]byte, 4096)
			n, err := conn.Read(datagram)
			match := regexp.MustCompile(pattern).FindSubmatch(datagram[:n])
			if err != nil || match == nil {
				t.Fatalf("%s: %q, %v", protocol, datagram[:n], err)
			}
			joined += string(match[1])
		}
		if joined != sealed {
			t.Errorf("%s got %s", protocol, joined)
		}
	}
}

func TestStuckLoggerIsGivenUp(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 100 * time.Millisecond
	logger, _ := listen(t, policy.Syslog)
	var err error
	for sent := 0; err == nil && sent < 1e6; sent++ {
		err = Send([]policy.Logger{logger}, journal.Event{Name: journal.EventProbe})
	}
	fixture.Fails(t, err, "took no message")
}
