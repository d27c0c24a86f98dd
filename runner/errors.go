package runner

import (
	"errors"

	"cordon/policy"
)

// refusal marks an error that is a decision, not a failure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refuse marks err as a decision, so that the operation which returns it is recorded as denied.
func Refuse(err error) error { return refusal{err} }

// IsRefusal reports whether err is a decision, and not a failure.
func IsRefusal(err error) bool {
	return errors.Is(err, policy.ErrNetworkRefused) || errors.As(err, new(refusal))
}

type unrecorded struct{ error }

func (u unrecorded) Unwrap() error { return u.error }

// IsUnrecorded reports whether err means that the journal could not take an intent or an outcome.
func IsUnrecorded(err error) bool { return errors.As(err, new(unrecorded)) }
