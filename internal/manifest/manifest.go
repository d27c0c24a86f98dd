// Package manifest reads change manifests, which say what a change is for, what it rests on and how to take it back.
//
// It checks their form and their evidence, and not whether what they say is true.
package manifest

import (
	"cmp"
	"strings"
	"time"

	"cordon/internal/reason"
)

// The reasons for a problem.
const (
	ErrUnreadable reason.Code = "manifest_unreadable"
	ErrTooLarge   reason.Code = "manifest_too_large"
	ErrSyntax     reason.Code = "manifest_syntax"
	ErrVersion    reason.Code = "manifest_version"
	ErrMissing    reason.Code = "manifest_field_missing"
	ErrUnknown    reason.Code = "manifest_field_unknown"
	ErrInvalid    reason.Code = "manifest_field_invalid"
	ErrEvidence   reason.Code = "manifest_evidence_unresolved"
)

const (
	version = 1
	// exploratory is the one iteration that needs no evidence.
	exploratory = "exploratory-1"
	// todo starts each of the template's prompts, so that it is not valid until they are answered.
	todo = "TODO: "
)

// Manifest is one iteration's changes.
type Manifest struct {
	Version     int      `json:"version"`
	IterationID string   `json:"iterationId"`
	BaseGitSha  string   `json:"baseGitSha"`
	CreatedAt   string   `json:"createdAt"`
	Changes     []Change `json:"changes"`
}

// Change is one part that can be reviewed and taken back.
type Change struct {
	ID                   string   `json:"id"`
	ComponentIDs         []string `json:"componentIds"`
	FilesChanged         []string `json:"filesChanged"`
	AuthorityLevel       string   `json:"authorityLevel"`
	EvidenceRefs         []string `json:"evidenceRefs"`
	RootCause            string   `json:"rootCause"`
	TargetedFix          string   `json:"targetedFix"`
	PredictedFixes       []string `json:"predictedFixes"`
	PredictedRegressions []string `json:"predictedRegressions"`
	ValidationPlan       []string `json:"validationPlan"`
	RollbackPlan         string   `json:"rollbackPlan"`
	ExpectedBudgetImpact *Budget  `json:"expectedBudgetImpact,omitempty"`
}

// Budget is what a change is expected to do to costs.
type Budget struct {
	Risk            string   `json:"risk"`
	TokenDelta      *float64 `json:"tokenDelta,omitempty"`
	WallTimeDeltaMs *float64 `json:"wallTimeDeltaMs,omitempty"`
}

// Template is a manifest to fill in. With no commit, its base is zeros.
func Template(commit string, now time.Time) Manifest {
	return Manifest{version, exploratory, cmp.Or(commit, strings.Repeat("0", 40)), now.UTC().Format(time.RFC3339), []Change{{
		ID: "change-1", ComponentIDs: []string{}, FilesChanged: []string{todo + "name each file"}, AuthorityLevel: "prompt", EvidenceRefs: []string{},
		RootCause: todo + "say what goes wrong, and why", TargetedFix: todo + "say what this change does about it",
		PredictedFixes: []string{todo + "say what should get better"}, PredictedRegressions: []string{},
		ValidationPlan: []string{"cordon verify"}, RollbackPlan: todo + "say how to take the change back", ExpectedBudgetImpact: &Budget{Risk: "same"},
	}}}
}
