package journal

// Problem is a kind of Fault.
type Problem string

// The problems.
const (
	Edited     Problem = "edited"
	Removed    Problem = "removed"
	Inserted   Problem = "inserted"
	Reordered  Problem = "reordered"
	BadHead    Problem = "head"
	BadKey     Problem = "key"
	BadFormat  Problem = "format"
	RolledBack Problem = "rolled_back" // these three need a head that was kept elsewhere
	Rewritten  Problem = "rewritten"
	Replaced   Problem = "replaced"
)

// Fault is a way in which the journal is not as Cordon left it.
type Fault struct {
	Problem Problem `json:"problem"`
	Seq     int64   `json:"seq,omitempty"`
	ID      string  `json:"id,omitempty"`
	Detail  string  `json:"detail"`
}

func (f Fault) Error() string { return f.Detail }
