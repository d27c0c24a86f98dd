package evidence

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"iter"

	"cordon/internal/journal"
	"cordon/internal/receipt"
	"cordon/internal/signkey"
)

// The files of a bundle.
const (
	overviewFile   = "overview.json"
	transcriptFile = "transcript.md"
	rawFile        = "trace.raw.jsonl"
	cleanedFile    = "trace.cleaned.jsonl"
	toolsFile      = "tool-events.jsonl"
	auditFile      = "audit-linked.jsonl"
	receiptsFile   = "receipt.json"
	gatesFile      = "gate-decisions.json"
	protectedFile  = "protected-artifacts.json"
	findingsFile   = "findings.json"
	readableFile   = "findings.md"
	signerFile     = "signer.pem"
	sumsFile       = "SHA256SUMS"
	signatureFile  = "SHA256SUMS.sig"
)

// summed are the files that sumsFile lists, in its order.
var summed = []string{
	overviewFile, transcriptFile, rawFile, cleanedFile, toolsFile, auditFile, receiptsFile, gatesFile, protectedFile, findingsFile, readableFile, signerFile,
}

func allFiles() []string { return append(summed[:len(summed):len(summed)], sumsFile, signatureFile) }

// Report is what a bundle says, in short.
type Report struct {
	Overview
	Findings []Finding `json:"findings"`
}

// Bundle is a report with the content of every file.
type Bundle struct {
	Report
	files map[string][]byte
}

// Files gives each file's name and content.
func (b *Bundle) Files() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, name := range allFiles() {
			if !yield(name, b.files[name]) {
				return
			}
		}
	}
}

// findingsDocument is findingsFile.
type findingsDocument struct {
	Version          int           `json:"version"`
	ID               string        `json:"id"`
	Tags             []journal.Tag `json:"tags"`
	FirstPassSuccess bool          `json:"first_pass_success"`
	Findings         []Finding     `json:"findings"`
}

// Build makes a bundle in memory, and signs it.
func Build(ctx context.Context, in Input, key *signkey.Key) (*Bundle, error) {
	runs := believed(in.Operations)
	found := find(in, runs)
	b := &Bundle{Report: Report{summarise(in, runs, found), found}, files: map[string][]byte{}}
	var errs []error
	encode := func(name, indent string, value any) {
		text := bytes.NewBuffer(b.files[name])
		encoder := json.NewEncoder(text)
		encoder.SetIndent("", indent)
		errs = append(errs, encoder.Encode(value))
		b.files[name] = text.Bytes()
	}
	type object = map[string]any // whose keys are sorted
	receipts, gates, protected := []json.RawMessage{}, []object{}, []Finding{}
	for _, run := range runs {
		envelope, err := receipt.Export(ctx, run, key)
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, envelope)
		b.files[rawFile] = append(append(b.files[rawFile], run.Bytes...), '\n')
		encode(cleanedFile, "", object{
			"type": "run", "run": run.ID, "kind": run.Kind, "started": run.Started, "outcome": run.Outcome, "exit_code": run.ExitCode,
			"duration_ms": run.DurationMS, "findings_summary": run.Summary,
		})
		encode(toolsFile, "", object{
			"run": run.ID, "tool": run.Kind, "args_hash": run.ArgsHash, "outcome": run.Outcome, "exit_code": run.ExitCode,
			"output": run.Output, "usage": run.Usage,
		})
		for _, link := range in.Links[run.ID] {
			encode(auditFile, "", link)
		}
		if run.Check != nil {
			gates = append(gates, object{"run": run.ID, "check": run.Check, "workspace_content": run.Content})
		} else if run.Decision != nil {
			gates = append(gates, object{"run": run.ID, "decision": run.Decision, "stage": run.Stage})
		}
	}
	for _, f := range found {
		encode(cleanedFile, "", struct {
			Type string `json:"type"`
			Finding
		}{"finding", f})
		if f.Tag == journal.TagProtectedArtifact || f.Tag == journal.TagDestructiveCleanup {
			protected = append(protected, f)
		}
	}
	const indent = "  "
	encode(overviewFile, indent, b.Overview)
	encode(receiptsFile, indent, object{"version": version, "receipts": receipts})
	encode(gatesFile, indent, object{"version": version, "decisions": gates})
	encode(protectedFile, indent, object{"version": version, "events": protected})
	encode(findingsFile, indent, findingsDocument{version, b.ID, b.Tags, b.FirstPassSuccess, found})
	b.files[transcriptFile], b.files[readableFile] = transcript(b.Overview, runs), readable(b.Report)
	b.seal(key)
	return b, errors.Join(errs...)
}
