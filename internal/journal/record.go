package journal

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"time"

	"cordon/sandbox"
)

// Outcome is how an operation ended.
type Outcome string

// The outcomes.
const (
	Running      Outcome = "running"
	Succeeded    Outcome = "succeeded"
	Failed       Outcome = "failed"
	TimedOut     Outcome = "timed_out"
	OutOfMemory  Outcome = "out_of_memory"
	Cancelled    Outcome = "cancelled"
	Denied       Outcome = "denied"
	SandboxError Outcome = "sandbox_error"
	Unknown      Outcome = "unknown" // its owner died; it is never replayed
)

// Record is one operation.
type Record struct {
	ID            string               `json:"id"`
	Kind          string               `json:"kind"`
	Outcome       Outcome              `json:"outcome"`
	Started       time.Time            `json:"started"`
	DurationMS    *float64             `json:"duration_ms"` // nil until it has ended
	ExitCode      *int                 `json:"exit_code"`   // likewise
	PID           int                  `json:"pid"`
	WorkspaceHash string               `json:"workspace_hash"`
	ArgsHash      string               `json:"args_hash"`
	PolicyDigest  string               `json:"policy_digest"`
	Image         string               `json:"image"`
	Engine        string               `json:"engine"`
	Limits        *sandbox.Enforcement `json:"limits"`                        // nil if no box was opened
	Migrated      bool                 `json:"sealed_at_migration,omitempty"` // it was written unsigned, and sealed as it was found later
	Facts
}

// NewID returns an identifier that sorts by time, which keeps inserts at the end of the index.
func NewID(now time.Time) string {
	var id [12]byte
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16)
	_, _ = rand.Read(id[6:])
	return hex.EncodeToString(id[:])
}

// Hash identifies a list of strings: the SHA-256 of each one followed by a zero byte.
func Hash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(append([]byte(part), 0))
	}
	return "sha256:" + hex.EncodeToString(h.Sum(nil))
}

// End fills in how the operation ended.
func (r *Record) End(outcome Outcome, exitCode int) {
	duration := float64(time.Since(r.Started).Microseconds()) / 1000
	r.Outcome, r.ExitCode, r.DurationMS = outcome, &exitCode, &duration
}
