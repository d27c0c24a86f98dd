package dockerapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
)

// Message is one item of the reply to a load or a build. Its text is untrusted.
type Message struct {
	Stream   string // output
	Status   string // of a pull
	ID       string // what Status is about
	Progress string // set while Status merely advances
	Aux      json.RawMessage
}

// Follow gives each message to each. An engine answers 200 before it knows the outcome,
// so a failure arrives as a message, which becomes the error.
func Follow(reply io.Reader, each func(Message) error) error {
	for decoder := json.NewDecoder(reply); ; {
		var m struct {
			Message
			Error       string
			ErrorDetail struct{ Message string }
		}
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if failure := cmp.Or(m.ErrorDetail.Message, m.Error); failure != "" {
			return errors.New(strings.TrimSpace(failure))
		}
		if err := each(m.Message); err != nil {
			return err
		}
	}
}
