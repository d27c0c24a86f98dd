package memory

import "time"

// Review is where a lesson stands.
type Review string

// The reviews.
const (
	Proposed Review = "proposed"
	Approved Review = "approved"
	Rejected Review = "rejected"
)

// Lesson is advice that rests on evidence. Only an approved one enters a prompt.
type Lesson struct {
	ID          string    `json:"id"`
	Scope       string    `json:"scope"`
	Key         string    `json:"key"` // equal for two proposals of one lesson
	Text        string    `json:"text"`
	Review      Review    `json:"status"`
	Evidence    []string  `json:"evidence"`              // the ids of bundles
	Regressions []string  `json:"regressions,omitempty"` // those that speak against it
	Created     time.Time `json:"created"`
	Reviewed    time.Time `json:"reviewed,omitzero"`  // when it was last approved or rejected
	Withheld    bool      `json:"withheld,omitempty"` // Text is Shield's notice, in place of the stored one
	Warning     string    `json:"warning,omitempty"`  // Shield's, to show with a text that it lets pass
}
