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
	ID        string   `json:"id"`
	Kind      string   `json:"kind"`
	Tags      []string `json:"tags,omitempty"`
	Index     int      `json:"index,omitempty"`     // its place in its run, from 1
	Count     int      `json:"count,omitempty"`     // the checks that the run selected, so that one cut short cannot look complete
	Verdict   Verdict  `json:"verdict,omitempty"`   // empty until it is judged
	Catalog   string   `json:"catalog,omitempty"`   // the SHA-256 of the file that defined it
	Reference string   `json:"reference,omitempty"` // that of the reference or baseline that it was judged against
	Report    *Report  `json:"report,omitempty"`    // nil if only the command's status counted
}

// Report is the detail of a judgement: of numbers, or of a time.
type Report struct {
	Keys       []KeyReport `json:"keys,omitempty"` // a bounded number, failed ones first
	KeyCount   int         `json:"key_count,omitempty"`
	FailedKeys int         `json:"failed_keys,omitempty"`

	MeasuredMS float64 `json:"measured_ms,omitempty"`
	BudgetMS   float64 `json:"budget_ms,omitempty"` // with its headroom
	Ratio      float64 `json:"ratio,omitempty"`     // of the first to the second
}

// KeyReport is how one key compared with the reference.
type KeyReport struct {
	Key          string     `json:"key"`
	Problem      string     `json:"problem,omitempty"` // empty if it passed
	FailedBounds []string   `json:"failed_bounds,omitempty"`
	Index        *int       `json:"index,omitempty"` // of the element that is most at fault
	Worst        *Deviation `json:"worst,omitempty"` // nil if no values were compared
}

// Deviation is a distance from the reference by each measure. One that has no end, as from
// a reference of zero, is the largest float64, since JSON has no infinity. A record has two significant digits of each.
type Deviation struct {
	Absolute float64 `json:"absolute"`
	Relative float64 `json:"relative"`
	ULP      float64 `json:"ulp"`
}
