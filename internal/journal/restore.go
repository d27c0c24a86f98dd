package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"time"

	"cordon/internal/durable"
	"cordon/internal/signkey"
)

// restoreKind is that of the record which a new key signs first.
const restoreKind = "restore"

// CheckCopy verifies a journal that nobody is writing and that has no log, under the key that its head names.
// That shows only that it is as this key left it, so the caller must judge the Key. It changes nothing.
func CheckCopy(ctx context.Context, path string, progress func(stage string, done, total int64)) (Audited, error) {
	j, err := openAsIs(ctx, path, (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&immutable=1"}).String())
	if err != nil {
		return Audited{}, err
	}
	defer j.Close()
	return j.checkCopy(ctx, progress)
}

func (j *Journal) checkCopy(ctx context.Context, progress func(string, int64, int64)) (Audited, error) {
	if format, err := j.connect(ctx); err != nil || format < version {
		return Audited{}, cmp.Or(err, errors.New("it is not a signed journal"))
	}
	report, err := j.Verify(ctx, Audit{Progress: progress, anyKey: true})
	if err == nil && report.FaultCount > 0 {
		err = report.Faults[0]
	}
	return report, err
}

// Adopted is a journal that has a new key.
type Adopted struct {
	Before Audited // as the earlier key left it
	Key    signkey.Public
	Events []Event // what was added, for a witness
}

// Adopt is CheckCopy, and then gives the journal a new key. The chain stays as it is, and goes on with a record
// of the restore. What was running becomes unknown.
//
// Nobody else may use the directory meanwhile. It must be thrown away after an error or a crash,
// and if the earlier key is not the expected one.
func Adopt(ctx context.Context, path string, progress func(stage string, done, total int64)) (a Adopted, err error) {
	if _, err := os.Lstat(KeyFile(path)); !errors.Is(err, fs.ErrNotExist) {
		return Adopted{}, cmp.Or(err, fmt.Errorf("%s exists already", KeyFile(path)))
	}
	// With no log, every page is written once.
	j, err := openAsIs(ctx, path, Source(path, "mode=rw&_pragma=journal_mode(OFF)"))
	if err != nil {
		return Adopted{}, err
	}
	defer func() { err = errors.Join(err, j.Close()) }()
	if a.Before, err = j.checkCopy(ctx, progress); err != nil {
		return Adopted{}, err
	}
	text := signkey.Generate()
	var w writer
	if w.key, err = signkey.Parse(text); err != nil {
		return Adopted{}, err
	}
	err = j.transact(ctx, writing, func(t *transaction) error {
		w.transaction = t
		return w.takeOver(progress)
	})
	if err == nil {
		_, err = j.conn.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	}
	if err == nil {
		err = durable.WriteFile(KeyFile(path), text)
	}
	if err != nil {
		return Adopted{}, err
	}
	for i := range w.events {
		w.events[i].Head = w.head
	}
	a.Key, a.Events = w.key.Public(), w.events
	return a, nil
}

// takeOver believes all that is stored, so it must follow a verification.
func (w *writer) takeOver(progress func(string, int64, int64)) (err error) {
	if w.head, err = w.transaction.head(); err != nil {
		return err
	}
	restores, err := w.restores(w.head)
	if err != nil {
		return err
	}
	now, earlier := time.Now(), w.head
	text, err := json.Marshal(append(restores, Restore{now.UTC().Truncate(time.Second), earlier.Key.Fingerprint(), earlier.Last, earlier}))
	if err != nil {
		return err
	}
	if err := w.exec(fmt.Sprintf("DROP TABLE IF EXISTS lineage; %s PRAGMA user_version = %d", lineageSchema, restoredVersion)); err != nil {
		return err
	}
	if err := w.store("INSERT INTO lineage VALUES (?, ?)", string(text), w.key.Sign(lineageMessage(earlier.Journal, string(text)))); err != nil {
		return err
	}
	w.head.Key = w.key.Public()

	var l link
	err = w.each("SELECT "+linkColumns+" FROM chain c ORDER BY seq", nil, l.fields(), func() error {
		progress("handing the journal to its new key", l.seq-earlier.First, earlier.Last-earlier.First)
		return w.store("UPDATE chain SET tag = ? WHERE seq = ?", l.tagBy(w.key, earlier.Journal), l.seq)
	})
	if err != nil {
		return err
	}
	record := Record{ID: NewID(now), Kind: restoreKind, Started: now, PID: os.Getpid(), ArgsHash: Hash(), Facts: Facts{RestoredFrom: earlier.Key.Fingerprint()}}
	record.End(Succeeded, 0)
	r, err := newRow(record)
	if err == nil {
		err = w.record(r)
	}
	if err != nil {
		return err
	}
	err = w.each("SELECT "+rowColumns+" FROM operations o WHERE outcome = ? ORDER BY seq", []any{string(Running)}, r.fields(), func() error {
		r.outcome = string(Unknown)
		return w.record(r)
	})
	if err != nil {
		return err
	}
	return w.sign("UPDATE head SET signed = ?")
}
