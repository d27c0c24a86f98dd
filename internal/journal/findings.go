package journal

import "slices"

// Tag classifies an operation. The set is closed.
type Tag string

// The tags.
const (
	TagAuditLinked           Tag = "audit-linked"
	TagAuditMissing          Tag = "audit-missing"
	TagBestEffortLink        Tag = "best-effort-link"
	TagTimeout               Tag = "timeout"
	TagContextOverflow       Tag = "context-overflow"
	TagProviderTransient     Tag = "provider-transient"
	TagMissingDependency     Tag = "missing-dependency"
	TagWrongRuntime          Tag = "wrong-runtime"
	TagProxyValidation       Tag = "proxy-validation"
	TagNoValidation          Tag = "no-validation"
	TagDestructiveCleanup    Tag = "destructive-cleanup"
	TagBlockedTool           Tag = "blocked-tool"
	TagEscalation            Tag = "escalation"
	TagReceiptIntegrity      Tag = "receipt-integrity"
	TagProtectedArtifact     Tag = "protected-artifact"
	TagToolLoop              Tag = "tool-loop"
	TagTestFailure           Tag = "test-failure"
	TagBuildFailure          Tag = "build-failure"
	TagCwdMissing            Tag = "cwd-missing"
	TagSessionLinked         Tag = "session-linked"
	TagSessionMissing        Tag = "session-missing"
	TagAuthFailure           Tag = "auth-failure"
	TagExternalBypass        Tag = "external-bypass"
	TagExternalApproximation Tag = "external-approximation"
	TagUnknown               Tag = "unknown"
)

// Tags lists every tag, in the order of reports.
var Tags = []Tag{
	TagAuditLinked, TagAuditMissing, TagBestEffortLink, TagTimeout, TagContextOverflow, TagProviderTransient, TagMissingDependency,
	TagWrongRuntime, TagProxyValidation, TagNoValidation, TagDestructiveCleanup, TagBlockedTool, TagEscalation, TagReceiptIntegrity,
	TagProtectedArtifact, TagToolLoop, TagTestFailure, TagBuildFailure, TagCwdMissing, TagSessionLinked, TagSessionMissing,
	TagAuthFailure, TagExternalBypass, TagExternalApproximation, TagUnknown,
}

// FailureCauses are the tags that a summary lists, in its order.
var FailureCauses = []Tag{TagTimeout, TagAuthFailure, TagMissingDependency, TagBuildFailure, TagTestFailure, TagBlockedTool}

// Basis is what a finding rests on.
type Basis string

// The bases.
const (
	Fact    Basis = "fact"    // what Cordon itself decided or saw happen
	Keyword Basis = "keyword" // words in the command or its output, which can mislead
)

// Finding is one tag, and why it was given.
type Finding struct {
	Tag    Tag    `json:"tag"`
	Basis  Basis  `json:"basis"`
	Reason string `json:"reason"` // fixed text: never a path, an argument or output
}

// Summary is what the findings come to.
type Summary struct {
	Tags             []Tag `json:"tags"`                 // only failure causes
	Validation       Basis `json:"validation,omitempty"` // how it is known that a validation passed, if one did
	FirstPassSuccess bool  `json:"first_pass_success"`
	FindingCount     int   `json:"finding_count"`
}

// Note adds a finding that rests on a fact, at any time before the record is sealed.
func (f *Facts) Note(tag Tag, reason string) { f.Find(Finding{tag, Fact, reason}) }

// Find adds a finding, unless it is there already or a fact has given its tag and it is only a keyword.
func (f *Facts) Find(finding Finding) {
	if !slices.ContainsFunc(f.Findings, func(have Finding) bool {
		return have == finding || have.Tag == finding.Tag && finding.Basis == Keyword
	}) {
		f.Findings = append(slices.Clip(f.Findings), finding)
	}
}
