package exchange

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"strings"

	"cordon/internal/provider"
)

const (
	bytesPerToken = 4
	partCost      = 256 // what an empty call or block counts for, so that the limit bounds their number too
)

// Draft gathers one attempt's reply from a stream.
type Draft struct {
	Request any           // what was sent, for the dump
	Stop    provider.Stop // "" until the server says that the reply is complete
	Usage   provider.Usage
	Opaque  []provider.Opaque

	onDelta func(provider.Delta)
	text    strings.Builder
	calls   []*Call
	size    int
}

// Call is a tool call in progress.
type Call struct {
	ID, Name  string
	Arguments strings.Builder // written through Draft.Append
}

// Text adds to the answer.
func (d *Draft) Text(text string) {
	if d.Append(&d.text, text); text != "" && d.onDelta != nil && !d.Full() {
		d.onDelta(provider.Delta{Text: text})
	}
}

// Append adds to any other part of the reply.
func (d *Draft) Append(part *strings.Builder, text string) {
	d.size += len(text)
	part.WriteString(text)
}

// Reserve counts a part of the reply that the client keeps itself.
func (d *Draft) Reserve(size int) { d.size += partCost + size }

// Call starts a tool call.
func (d *Draft) Call(id, name string) *Call {
	d.Reserve(len(id) + len(name))
	d.calls = append(d.calls, &Call{ID: id, Name: name})
	return d.calls[len(d.calls)-1]
}

// Position says how many bytes of text and how many calls have come.
func (d *Draft) Position() (text, calls int) { return d.text.Len(), len(d.calls) }

// Full reports whether the reply is over the limit, so that there is no use in reading on.
func (d *Draft) Full() bool { return d.size > provider.MaxReply }

// reply keeps the promises of package provider, whatever the server sent.
func (d *Draft) reply(req provider.Request) provider.Reply {
	r := provider.Reply{Message: provider.Message{Role: provider.Assistant, Text: d.text.String(), Opaque: d.Opaque}, Stop: d.Stop, Usage: d.Usage}
	if r.Usage.InputTokens <= 0 || r.Usage.OutputTokens < 0 { // or the limit on a run's tokens would never be reached
		sent, _ := json.Marshal(req)
		r.Usage = provider.Usage{InputTokens: int64(len(sent)/bytesPerToken + 1), OutputTokens: int64(d.size/bytesPerToken + 1), Estimated: true}
	}
	if d.Stop != provider.StopEnd {
		return r
	}
	taken := map[string]bool{"": true}
	for _, m := range req.Messages {
		for _, call := range m.ToolCalls {
			taken[call.ID] = true
		}
	}
	for _, c := range d.calls {
		// A provider would refuse a history with a nameless call in it.
		call := provider.ToolCall{ID: c.ID, Name: cmp.Or(c.Name, "unnamed"), Arguments: cmp.Or(strings.TrimSpace(c.Arguments.String()), "{}")}
		if taken[call.ID] {
			call.ID = "call_" + rand.Text()
		}
		taken[call.ID] = true
		r.Message.ToolCalls, r.Stop = append(r.Message.ToolCalls, call), provider.StopToolCalls
	}
	return r
}
