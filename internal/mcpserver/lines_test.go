package mcpserver

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// Each line that is not blank is either passed on as a message, or answered with one.
func FuzzAdmit(f *testing.F) {
	for _, seed := range []string{`{"jsonrpc":"2.0","id":1,"method":"ping"}`, "{\n\n}", `{"id":"a\"b",`, `{"id":007}`, `x,"id":-1}`, "[]\r\n1 2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var passed, answered bytes.Buffer
		_ = admit(strings.NewReader(input), &passed, &answered)
		left := 0
		for line := range strings.Lines(input) {
			left += min(1, len(strings.TrimSpace(line)))
		}
		for line := range bytes.Lines(passed.Bytes()) {
			if _, err := jsonrpc.DecodeMessage(line); err != nil {
				t.Errorf("%q was passed on", line)
			}
			left--
		}
		for line := range bytes.Lines(answered.Bytes()) {
			if left--; !json.Valid(line) {
				t.Errorf("the answer %q is not JSON", line)
			}
		}
		if left != 0 {
			t.Errorf("%d lines are unaccounted for", left)
		}
	})
}
