package evidence

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"cordon/internal/journal"
	"cordon/runner"
)

// Cited is a bundle that something else may rest on. It needs no journal, so it outlasts retention.
type Cited struct {
	Report
	Records []journal.Record // oldest first, and at least one
}

// Cite opens the bundle whose id is, or starts with, prefix, if it is intact, whole, and signed by this home.
func Cite(ctx context.Context, r *runner.Runner, prefix string) (c Cited, err error) {
	h, err := r.Home()
	if err != nil {
		return Cited{}, err
	}
	store := Store(h.Evidence())
	id, err := store.Find(prefix)
	if err != nil {
		return Cited{}, err
	}
	var raw bytes.Buffer
	report, signer, err := store.read(id, &raw)
	if errors.Is(err, ErrNotFound) {
		return Cited{}, fmt.Errorf("%w, and `cordon evidence build` makes a bundle", err)
	} else if errors.Is(err, ErrNewer) {
		return Cited{}, fmt.Errorf("%s is not verified: %w", id, err)
	} else if err != nil {
		return Cited{}, fmt.Errorf("%s is not verified: %w; build it again", id, err)
	}
	if !journal.IsOwn(ctx, h.Journal(), signer) {
		return Cited{}, fmt.Errorf("%s is not verified: its signer, %s, is not this home's key; cite a bundle that was built here", id, signer.Fingerprint())
	} else if len(report.Runs) == 0 || slices.Contains(report.Tags, journal.TagReceiptIntegrity) {
		return Cited{}, fmt.Errorf("%s leaves out records that fail verification; `cordon journal verify` says more", id)
	}
	for records := json.NewDecoder(&raw); records.More(); {
		var record journal.Record
		if err := records.Decode(&record); err != nil {
			return Cited{}, fmt.Errorf("%s is signed, but is not a bundle of Cordon's (%w)", id, err)
		}
		c.Records = append(c.Records, record)
	}
	c.Report = report
	return c, nil
}

// Of reports whether every run was in the workspace with the canonical path root.
func (c Cited) Of(root string) bool {
	hash := journal.Hash(root)
	return len(c.Records) > 0 && !slices.ContainsFunc(c.Records, func(r journal.Record) bool { return r.WorkspaceHash != hash })
}
