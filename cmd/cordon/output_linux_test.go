package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"testing"

	"cordon/internal/journal"
)

func TestReceiptBindsWhatTheTerminalWasSent(t *testing.T) {
	term := newTerminal(t)
	term.press(`cordon run sh -c 'echo out; echo err >&2'; echo "status $?"`+"\n", "out\r\nerr\r\n", "status 0")
	var records []journal.Record
	must(t, json.Unmarshal([]byte(term.sh("cordon operations --json")), &records))
	want := journal.Stream{SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("out\r\nerr\r\n"))), Bytes: 10}
	if got := records[0].Output; got.Terminal == nil || *got.Terminal != want || *got != (journal.Output{Terminal: got.Terminal}) {
		t.Errorf("got %+v with %+v, want only %+v", got, got.Terminal, want)
	}
}
