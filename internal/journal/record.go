package journal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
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
	Limits        *sandbox.Enforcement `json:"limits"` // nil if no box was opened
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

// Save commits r durably: as an intent if it is new, and otherwise as the outcome of a running operation.
func (j *Journal) Save(ctx context.Context, r Record) error {
	var duration, limits any
	if r.DurationMS != nil {
		duration = int64(*r.DurationMS*1000 + 0.5)
	}
	if r.Limits != nil {
		data, err := json.Marshal(r.Limits)
		if err != nil {
			return err
		}
		limits = string(data)
	}
	result, err := j.db.ExecContext(ctx, `
		INSERT INTO operations (id, kind, outcome, started_us, duration_us, exit_code, pid,
			workspace_hash, args_hash, policy_digest, image, engine, limits)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome, duration_us = excluded.duration_us,
			exit_code = excluded.exit_code, image = excluded.image, limits = excluded.limits WHERE outcome = 'running'`,
		r.ID, r.Kind, string(r.Outcome), r.Started.UnixMicro(), duration, r.ExitCode, r.PID,
		r.WorkspaceHash, r.ArgsHash, r.PolicyDigest, r.Image, r.Engine, limits)
	if err == nil {
		if n, _ := result.RowsAffected(); n != 1 {
			err = fmt.Errorf("operation %s has an outcome already", r.ID)
		}
	}
	return j.failed("write to", err)
}

// Abandon records that the owner of an operation died, unless it had an outcome by then.
func (j *Journal) Abandon(ctx context.Context, id string) error {
	_, err := j.db.ExecContext(ctx, `UPDATE operations SET outcome = 'unknown' WHERE id = ? AND outcome = 'running'`, id)
	return j.failed("write to", err)
}

// List returns at most limit records, newest first.
func (j *Journal) List(ctx context.Context, limit int) ([]Record, error) {
	rows, err := j.db.QueryContext(ctx, `
		SELECT id, kind, outcome, started_us, duration_us / 1000.0, exit_code, pid,
			workspace_hash, args_hash, policy_digest, image, engine, limits
		FROM operations ORDER BY seq DESC LIMIT ?`, limit)
	if err != nil {
		return nil, j.failed("read", err)
	}
	defer rows.Close()
	records := []Record{}
	for rows.Next() {
		var r Record
		var started int64
		var limits sql.NullString
		err := rows.Scan(&r.ID, &r.Kind, &r.Outcome, &started, &r.DurationMS, &r.ExitCode, &r.PID,
			&r.WorkspaceHash, &r.ArgsHash, &r.PolicyDigest, &r.Image, &r.Engine, &limits)
		if err == nil && limits.Valid {
			err = json.Unmarshal([]byte(limits.String), &r.Limits)
		}
		if err != nil {
			return nil, j.failed("read", err)
		}
		r.Started = time.UnixMicro(started).UTC()
		records = append(records, r)
	}
	return records, j.failed("read", rows.Err())
}
