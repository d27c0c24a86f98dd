// Package reason gives a refusal a stable code, for programs to act on.
package reason

import (
	"errors"
	"fmt"
)

// Code is in snake case, and starts with its subject, as in "intent_scope_widening". Codes are documented, and never change.
type Code string

// Error is a refusal with its Code.
type Error struct {
	Code Code
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Code, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an Error with this code.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Errorf(format, args...)}
}

// Of returns the code in err, or "".
func Of(err error) Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return ""
}
