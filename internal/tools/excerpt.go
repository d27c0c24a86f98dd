package tools

import (
	"strings"

	"cordon/internal/capture"
)

// margin is longer than any credential, with what marks it as one.
const margin = 16 << 10

// excerpt keeps the two ends of some output. A cut could make a credential unrecognisable, so Shield gets more.
type excerpt struct{ shown, screened *capture.Buffer }

func newExcerpt(head, tail int) *excerpt {
	return &excerpt{capture.New(head, tail), capture.New(head+margin, tail+margin)}
}

func (e *excerpt) Write(p []byte) (int, error) {
	_, _ = e.screened.Write(p)
	return e.shown.Write(p)
}

// show returns the excerpt for the call's result.
func (c *Call) show(e *excerpt) (text string, dropped int64) {
	if text, dropped = e.shown.Marked(); dropped > 0 {
		around, _ := e.screened.Marked()
		c.uncut = append(c.uncut, around)
	}
	return strings.ToValidUTF8(text, "\uFFFD"), dropped
}
