// Package approvals records single-use approvals for what happens outside Cordon: a push, merge, deploy or publish.
//
// It performs none of them and asks no remote, so every outcome is the operator's word. Nor can it stop
// an operator who acts without an approval.
package approvals

import (
	"time"

	"cordon/internal/reason"
)

// The reasons for a refusal.
const (
	ErrInvalid     reason.Code = "approval_invalid"
	ErrSecret      reason.Code = "approval_secret"
	ErrNeedsWord   reason.Code = "approval_needs_word"
	ErrNotFound    reason.Code = "approval_not_found"
	ErrDiffers     reason.Code = "approval_differs"
	ErrSpent       reason.Code = "approval_spent"
	ErrUnconfirmed reason.Code = "approval_unconfirmed"
	ErrHeld        reason.Code = "approval_held"
	ErrWrongState  reason.Code = "approval_wrong_state"
	ErrUnreadable  reason.Code = "approval_unreadable"
)

// State is where an approval stands. Nothing leads back to Granted.
type State string

// The states.
const (
	Granted   State = "granted"
	Revoked   State = "revoked"
	Prepared  State = "prepared" // the operation may have begun
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Unknown   State = "unknown"
	Mismatch  State = "mismatch"
	Cancelled State = "cancelled"
)

// Held reports whether only reconciling or cancelling can settle s.
func (s State) Held() bool { return s == Unknown || s == Mismatch }

// Open reports whether the operation's effect is still in doubt.
func (s State) Open() bool { return s == Prepared || s.Held() }

// Approval is one grant, and all that was said of it since.
type Approval struct {
	Version   int    `json:"version"`
	ID        string `json:"id"` // also the session of its journal records
	Workspace string `json:"workspace"`
	Request
	State       State   `json:"state"`
	Attestation string  `json:"attestation"`
	Key         string  `json:"journal_key"` // the fingerprint at the grant, which a restore changes
	History     []Event `json:"history"`
}

// Event is one change. A later one never alters it.
type Event struct {
	Action   string    `json:"action"`
	State    State     `json:"state"`
	Time     time.Time `json:"time"`
	Receipt  string    `json:"receipt"`
	Claimed  State     `json:"claimed,omitempty"`  // the outcome that was given, where that became a mismatch
	Reported *Request  `json:"reported,omitempty"` // what was done, where it is not what was approved
	Evidence string    `json:"evidence,omitempty"`
}

// blocks reports whether a keeps q from starting. A mismatch casts doubt on the target that was reported, too.
func (a *Approval) blocks(q Request) bool {
	same := a.sameTarget(q)
	for _, e := range a.History {
		same = same || e.Reported != nil && e.Reported.sameTarget(q)
	}
	return same && a.State.Open()
}
