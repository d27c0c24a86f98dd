package main

import (
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"cordon/internal/journal"
)

// logger listens on a socket of its own. heard returns what has arrived since its last call.
func logger(t *testing.T) (conn *net.UnixConn, socket string, heard func() string) {
	dir, err := os.MkdirTemp("", "log") // short enough for an address
	must(t, err)
	socket = dir + "/socket"
	conn, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: socket})
	must(t, err)
	t.Cleanup(func() { _, _ = conn.Close(), os.RemoveAll(dir) })
	return conn, socket, func() (log string) {
		datagram := make([]byte, 4096)
		for {
			must(t, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
			n, err := conn.Read(datagram)
			if err != nil {
				return log
			}
			log += string(datagram[:n]) + "\n"
		}
	}
}

func TestForwarding(t *testing.T) {
	u := newUser(t)
	must(t, os.Mkdir(u.dir+"/home", 0o700))
	j, err := journal.Open(t.Context(), u.dir+"/home/journal.sqlite", journal.Hooks{})
	must(t, err)
	must(t, errors.Join(j.Save(t.Context(), journal.Record{ID: "cut-off", Outcome: journal.Running, Started: time.Now().AddDate(0, 0, -9)}), j.Close()))

	conn, socket, heard := logger(t)
	u.manage(fmt.Sprintf("journal.forward = [\"syslog:%s\"]\n[[commands]]\nmatch = [\"rm\"]\ndecision = \"deny\"\n", socket))
	var log string
	sends := func(script, want string) {
		t.Helper()
		u.sh(script)
		news := heard()
		log += news
		var got []string
		for _, match := range regexp.MustCompile(`event=(\w+)(?:.*?"outcome":"(\w+)")?`).FindAllStringSubmatch(news, -1) {
			got = append(got, strings.TrimSuffix(match[1]+":"+match[2], ":"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s sent %v, want %s", script, got, want)
		}
	}
	sends("cordon receipt export cut-off", "outcome:unknown")
	sends("cordon run echo hush", "intent:running outcome:succeeded")
	sends("! cordon run rm file", "outcome:denied")
	sends("touch go.sum; cordon deps", "intent:running outcome:succeeded")
	sends(`echo broken > "$CORDON_HOME/config.toml"; ! cordon run true`, "outcome:denied")
	sends(`echo 'journal.retention = "1d"' > "$CORDON_HOME/config.toml"; cordon run -- sh -c 'until [ -e go ]; do sleep 0.02; done' &
		while cordon operations | grep -q cut-off; do sleep 0.02; done; sleep 0.2; touch go; wait`, "intent:running prune outcome:succeeded")
	sends("cordon doctor | grep '^ok *forwarding'; cordon policy show | grep "+socket, "probe")
	if strings.Contains(log, "hush") {
		t.Errorf("an argument was sent:\n%s", log)
	}
	must(t, os.WriteFile(u.dir+"/log", []byte(log), 0o600))
	u.sh("cordon journal verify --head ../log | grep '^saved *10 heads match'")

	// A logger that goes during a step does not change its result. After that, nothing runs.
	step := u.command("cordon", "run", "--", "sh", "-c", "echo; until [ -e gone ]; do sleep 0.02; done")
	var stderr strings.Builder
	step.Stderr = &stderr
	stdout, err := step.StdoutPipe()
	must(t, errors.Join(err, step.Start()))
	_, err = stdout.Read(make([]byte, 1))
	must(t, errors.Join(err, conn.Close(), os.WriteFile(u.project+"/gone", nil, 0o600), step.Wait()))
	if !strings.Contains(stderr.String(), "was not forwarded") {
		t.Errorf("the step said %q", stderr.String())
	}
	u.fails("cordon run touch ran", "nothing ran, because it could not be recorded: managed policy sends every record to syslog")
	u.fails("cordon deps", "nothing was done")
	u.sh("test ! -e ran; cordon journal verify; cordon doctor | grep '^fail *forwarding'")
	u.expect("cordon trace sql 'SELECT outcome, exit_code FROM operations ORDER BY seq DESC LIMIT 3' | xargs",
		"outcome exit_code sandbox_error 1 sandbox_error 125 succeeded 0\n")
}

func TestMigrationSurvivesAKill(t *testing.T) {
	u := newUser(t)
	path := u.dir + "/home/journal.sqlite"
	u.sh(`mkdir -m 700 "$CORDON_HOME"`)
	formatOne, err := os.ReadFile("testdata/format1.sqlite")
	must(t, errors.Join(err, os.WriteFile(path, formatOne, 0o600)))
	db, err := sql.Open("sqlite", path)
	must(t, err)
	_, err = db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
		INSERT INTO operations SELECT NULL, printf('%024x', i), kind, outcome, started_us, duration_us, exit_code, pid,
			workspace_hash, args_hash, policy_digest, image, engine, limits FROM n, (SELECT * FROM operations LIMIT 1)`)
	must(t, errors.Join(err, db.Close()))

	first := u.command("cordon", "operations")
	must(t, first.Start())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if info, err := os.Stat(path + "-wal"); err == nil && info.Size() > 1<<20 {
			break
		}
	}
	must(t, first.Process.Kill())
	_ = first.Wait()
	u.sh(`test ! -e "$CORDON_HOME/signing.key"; cordon operations >/dev/null & cordon journal verify | grep '^migrated *30007 '; wait $!`)
}
