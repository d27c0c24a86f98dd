package journal

// Verdict is the judgement of a check.
type Verdict string

// The verdicts.
const (
	CheckPassed     Verdict = "passed"
	CheckFailed     Verdict = "failed"
	CheckUnmeasured Verdict = "unmeasured"
)

// Check is what a verifier's record says of its check.
type Check struct {
	ID      string   `json:"id"`
	Kind    string   `json:"kind"`
	Tags    []string `json:"tags,omitempty"`
	Verdict Verdict  `json:"verdict,omitempty"` // empty until it is judged
}
