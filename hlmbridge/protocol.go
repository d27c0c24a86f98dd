package hlmbridge

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// protocolVersion is VERSION in protocol.py.
const protocolVersion = 1

const maxReply = 16 << 20

type envelope struct {
	Version int `json:"version"`
	Request any `json:"request"`
}

// reply is one line from Python. It has one of Progress, Result and Error.
type reply struct {
	Version  int               `json:"version"`
	Progress string            `json:"progress"`
	Result   json.RawMessage   `json:"result"`
	Error    *Failure          `json:"error"`
	Python   string            `json:"python"`
	Packages map[string]string `json:"packages"`
}

// readReplies returns the last line, which is the only one with a result or an error.
func readReplies(from io.Reader, progress func(string)) (reply, error) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, maxReply)
	for lines.Scan() {
		var r reply
		switch err := json.Unmarshal(lines.Bytes(), &r); {
		case err != nil:
			return reply{}, fmt.Errorf("its answer is not JSON: %w", err)
		case r.Version != protocolVersion:
			return reply{}, fmt.Errorf("its answer is of protocol %d, not %d", r.Version, protocolVersion)
		case r.Result == nil && r.Error == nil:
			progress(r.Progress)
		case lines.Scan() || lines.Err() != nil:
			return reply{}, errors.New("more followed its answer")
		default:
			return r, nil
		}
	}
	if err := lines.Err(); err != nil {
		return reply{}, fmt.Errorf("its answer is over the limit of %d MiB: %w", maxReply>>20, err)
	}
	return reply{}, errors.New("gave no answer")
}
