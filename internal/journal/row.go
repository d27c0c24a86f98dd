package journal

import (
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf16"
)

// rowColumns are a row's, in the order of its fields.
const rowColumns = `o.seq, o.link, o.id, o.kind, o.outcome, o.started_us, o.duration_us, o.exit_code, o.pid,
	o.workspace_hash, o.args_hash, o.policy_digest, o.image, o.engine, o.limits, o.facts, o.migrated`

// row is a record as it is stored. What is sealed comes from these values alone, never from Record's fields.
type row struct {
	seq, link                              int64
	id, kind, outcome                      string
	started                                int64
	duration, exitCode                     sql.NullInt64
	pid                                    int64
	workspace, args, policy, image, engine string
	limits                                 sql.NullString
	facts                                  string
	migrated                               int64
}

// fields serves for reading and for writing.
func (r *row) fields() []any {
	return []any{
		&r.seq, &r.link, &r.id, &r.kind, &r.outcome, &r.started, &r.duration, &r.exitCode, &r.pid,
		&r.workspace, &r.args, &r.policy, &r.image, &r.engine, &r.limits, &r.facts, &r.migrated,
	}
}

func newRow(from Record) (row, error) {
	r := row{
		id: from.ID, kind: from.Kind, outcome: string(from.Outcome), started: from.Started.UnixMicro(), pid: int64(from.PID),
		workspace: from.WorkspaceHash, args: from.ArgsHash, policy: from.PolicyDigest, image: from.Image, engine: from.Engine,
	}
	if from.DurationMS != nil {
		r.duration = sql.NullInt64{Int64: int64(*from.DurationMS*1000 + 0.5), Valid: true}
	}
	if from.ExitCode != nil {
		r.exitCode = sql.NullInt64{Int64: int64(*from.ExitCode), Valid: true}
	}
	if from.Limits != nil {
		limits, err := json.Marshal(from.Limits)
		if err != nil {
			return r, err
		}
		r.limits = sql.NullString{String: ascii(limits), Valid: true}
	}
	facts, err := json.Marshal(from.Facts)
	r.facts = ascii(facts)
	return r, err
}

// ascii escapes whatever in JSON a log or a terminal might change or act on.
func ascii(text []byte) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(string(text))) {
		if unit <= '~' {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}

// record returns as much as can be read, even with an error.
func (r *row) record() (Record, error) {
	to := Record{
		ID: r.id, Kind: r.kind, Outcome: Outcome(r.outcome), Started: time.UnixMicro(r.started).UTC(), PID: int(r.pid),
		WorkspaceHash: r.workspace, ArgsHash: r.args, PolicyDigest: r.policy, Image: r.image, Engine: r.engine, Migrated: r.migrated != 0,
	}
	if r.duration.Valid {
		to.DurationMS = new(float64(r.duration.Int64) / 1000)
	}
	if r.exitCode.Valid {
		to.ExitCode = new(int(r.exitCode.Int64))
	}
	err := json.Unmarshal([]byte(r.facts), &to.Facts)
	if err == nil && r.limits.Valid {
		err = json.Unmarshal([]byte(r.limits.String), &to.Limits)
	}
	if err != nil {
		return to, r.fault(Edited, "cannot be read: "+err.Error())
	}
	return to, nil
}

// sealed is the row as a Record's JSON. It is part of the format, and no two rows share one.
func (r *row) sealed() []byte {
	duration, exitCode, limits := "null", "null", "null"
	if r.duration.Valid {
		digits := strings.TrimPrefix(fmt.Sprintf("%+05d", r.duration.Int64), "+") // a float would round large ones together
		duration = digits[:len(digits)-3] + "." + digits[len(digits)-3:]
	}
	if r.exitCode.Valid {
		exitCode = fmt.Sprint(r.exitCode.Int64)
	}
	if r.limits.Valid {
		limits = object(r.limits.String)
	}
	text := fmt.Appendf(make([]byte, 0, 1024), `{"id":%+q,"kind":%+q,"outcome":%+q,"started":"%s","duration_ms":%s,"exit_code":%s,"pid":%d,`+
		`"workspace_hash":%+q,"args_hash":%+q,"policy_digest":%+q,"image":%+q,"engine":%+q,"limits":%s`,
		r.id, r.kind, r.outcome, time.UnixMicro(r.started).UTC().Format("2006-01-02T15:04:05.000000Z"), duration, exitCode, r.pid,
		r.workspace, r.args, r.policy, r.image, r.engine, limits)
	switch facts := object(r.facts); {
	case r.migrated == 1 && facts == "{}":
		return append(text, `,"sealed_at_migration":true}`...)
	case r.migrated != 0, facts[0] != '{', strings.HasPrefix(facts, `{"sealed_at_migration"`), strings.HasPrefix(facts, `{"malformed"`):
		// Cordon writes no such row. The last two would pass for what this function adds.
		return fmt.Appendf(text, `,"malformed":[%d,%s]}`, r.migrated, facts)
	case facts == "{}":
		return append(text, '}')
	default:
		return append(append(text, ','), facts[1:]...)
	}
}

// object returns text if it is one JSON object, and otherwise quotes it, so that it cannot pass for its neighbours.
func object(text string) string {
	if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		return text
	}
	return fmt.Sprintf("%+q", text)
}

func (r *row) digest() []byte {
	sum := sha256.Sum256(r.sealed())
	return sum[:]
}

func (r *row) fault(problem Problem, what string) Fault {
	return Fault{Problem: problem, Seq: r.seq, ID: r.id, Detail: "the record of operation " + r.id + " " + what}
}
