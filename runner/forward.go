package runner

import (
	"fmt"

	"cordon/internal/forward"
	"cordon/internal/journal"
	"cordon/policy"
)

// Loggers returns the services that managed policy sends records to.
func (r *Runner) Loggers() ([]policy.Logger, error) {
	if s, err := r.setting(); err == nil {
		return s.Policy.Journal.Forward, nil
	}
	// A mistake in the user's own files, or having no workspace, hides no record.
	p, err := ManagedPolicy()
	if err != nil {
		return nil, err
	}
	return p.Journal.Forward, nil
}

// witness forwards a change. Once a thing has happened a failure can only be told, but before that it stops it.
func (r *Runner) witness(event journal.Event) error {
	loggers, err := r.Loggers()
	if err == nil {
		err = forward.Send(loggers, event)
	}
	if err == nil || event.Name == journal.EventIntent || event.Name == journal.EventProbe {
		return err
	}
	if loggers != nil { // a broken managed file is reported as the reason for the refusal
		r.config.Notify(fmt.Sprintf("the %s is in the journal, but was not forwarded: %v", event.Name, err))
	}
	return nil
}
