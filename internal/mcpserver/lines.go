package mcpserver

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"cordon/internal/tools"
)

// MaxMessage is the longest line that a client may send.
const MaxMessage = tools.MaxArguments

// lineWriter keeps whole the messages of the SDK and of admit, each of which comes in one write.
type lineWriter struct {
	mu sync.Mutex
	to io.Writer
}

func (w *lineWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.to.Write(p)
}

func (*lineWriter) Close() error { return nil }

// admit passes each sound line on, and answers the others itself. The SDK would end the conversation over one.
func admit(in io.Reader, sdk, client io.Writer) error {
	for lines := bufio.NewReaderSize(in, 64<<10); ; {
		line, oversized, err := readLine(lines)
		var writeErr error
		switch line = bytes.TrimSpace(line); {
		case oversized:
			writeErr = refuse(client, line, jsonrpc.CodeInvalidRequest, fmt.Sprintf("the message is larger than the limit of %d MiB; send less at once", MaxMessage>>20))
		case len(line) == 0:
		case !json.Valid(line):
			writeErr = refuse(client, line, jsonrpc.CodeParseError, "the line is not one JSON value; send each message on a line of its own")
		default:
			if _, notMessage := jsonrpc.DecodeMessage(line); notMessage != nil {
				writeErr = refuse(client, line, jsonrpc.CodeInvalidRequest, "the line is not one JSON-RPC 2.0 message; batches are not taken")
			} else {
				_, writeErr = sdk.Write(append(line, '\n'))
			}
		}
		if err != nil || writeErr != nil {
			return cmp.Or(writeErr, err)
		}
	}
}

// ends is how much of each end of a line is searched for its id.
const ends = 1024

// readLine returns only the two ends of a line that is too long.
func readLine(r *bufio.Reader) (line []byte, oversized bool, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		piece, err = r.ReadSlice('\n')
		line = append(line, piece...)
		if oversized = oversized || len(bytes.TrimSuffix(line, []byte("\n"))) > MaxMessage; oversized {
			line = slices.Concat(line[:ends], line[len(line)-ends:])
		}
	}
	return line, oversized, err
}

// refuse answers the request's id, so that the client does not wait. That is next to the outer braces, before or after the parameters.
func refuse(client io.Writer, line []byte, code int, message string) error {
	const (
		id    = `\s*"id"\s*:\s*(-?[1-9]\d*|0|"[ !#-\[\]-~]*")\s*`
		other = `\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*`
	)
	found := regexp.MustCompile(`^\{(?:` + other + `,)*` + id + `[,}]`).FindSubmatch(line[:min(len(line), ends)])
	if found == nil {
		found = regexp.MustCompile(`,` + id + `(?:,` + other + `)*\}$`).FindSubmatch(line[max(0, len(line)-ends):])
	}
	if found == nil {
		found = [][]byte{1: []byte("null")}
	}
	_, err := fmt.Fprintf(client, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`+"\n", found[1], code, message)
	return err
}
