package provider

import "time"

// Delta is news of a reply in progress. It has either Text or Retry.
type Delta struct {
	Text  string
	Retry *Retry
}

// Retry announces another attempt, which voids the text streamed so far.
type Retry struct {
	Attempt int // the one that failed, from 1
	Wait    time.Duration
	Cause   string // may quote the server, so escape it for a terminal
}
