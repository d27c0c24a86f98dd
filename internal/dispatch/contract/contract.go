// Package contract defines what a worker hands back: one typed, bounded report.
//
// A report that passes has the right shape, and its citations exist. That does not make it true.
package contract

import (
	"cmp"

	"cordon/internal/reason"
)

// Kind names a contract.
type Kind string

// The kinds. A recipe cannot declare the last two: a council gives them to its members.
const (
	Scout    Kind = "scout-report"
	Plan     Kind = "plan"
	Mutation Kind = "mutation-report"
	QA       Kind = "qa-report"
	Review   Kind = "review"
	Answer   Kind = "council-answer"
	Ballot   Kind = "council-ballot"
)

// Bounds, in bytes of UTF-8.
const (
	DefaultSummary   = 16 << 10
	MaxSummary       = 32 << 10
	MaxCommitMessage = 1000
	MaxReport        = 256 << 10 // as JSON
	maxText          = 4 << 10   // of an item in a list
)

// How many items a list may have.
const (
	maxItems = 100
	maxPaths = 2000
)

// Why a report is refused.
const (
	Malformed   reason.Code = "result_malformed"
	TooLarge    reason.Code = "result_too_large"
	BadCitation reason.Code = "result_citation_invalid"
	Missing     reason.Code = "result_missing"
)

// Contract is what one worker must hand back.
type Contract struct {
	Kind       Kind     `json:"kind"`
	MaxSummary int      `json:"max_summary_bytes,omitempty"` // 0 is DefaultSummary
	Choices    []string `json:"choices,omitempty"`           // of a Ballot
}

func (c Contract) summaryBound() int { return cmp.Or(c.MaxSummary, DefaultSummary) }

// Verdict is a reviewer's or a tester's judgement.
type Verdict string

// The verdicts. A tester has no Revise.
const (
	Pass   Verdict = "pass"
	Revise Verdict = "revise"
	Fail   Verdict = "fail"
)

// Report is a result of any kind. Each kind takes Summary and its own few fields, and no others. Its texts are a model's.
type Report struct {
	Summary string `json:"summary"`

	Verdict       Verdict   `json:"verdict,omitempty" jsonschema:"your judgement"`
	Findings      []Finding `json:"findings,omitempty"`
	Steps         []Step    `json:"steps,omitempty" jsonschema:"in order"`
	ChangedPaths  []string  `json:"changed_paths,omitempty" jsonschema:"every file that you added, changed or deleted, from the top of the workspace"`
	CommitMessage string    `json:"commit_message,omitempty" jsonschema:"a subject line, and a body if it needs one"`
	Checks        []Check   `json:"checks,omitempty" jsonschema:"only what you ran; name what you could not run in the summary"`
	Choice        string    `json:"choice,omitempty" jsonschema:"the label of the best answer"`
}

// Finding is one statement, with its place.
type Finding struct {
	Text    string `json:"text"`
	Path    string `json:"path,omitempty" jsonschema:"from the top of the workspace"`
	Line    int    `json:"line,omitempty" jsonschema:"from 1, as read_file numbers them"`
	EndLine int    `json:"end_line,omitempty"`
	Quote   string `json:"quote,omitempty" jsonschema:"exact text from those lines"`
}

// Step is one step of a plan.
type Step struct {
	Text  string   `json:"text"`
	Paths []string `json:"paths,omitempty" jsonschema:"the files that it changes"`
}

// Check is something that a tester says it ran. It is a claim, and no evidence.
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail,omitempty"`
}
