// Package screen is the contract between a chat and the terminal that shows it.
//
// The chat decides everything, and blocks while it works. The terminal owns the keyboard and draws.
// Every text that a Screen gets may hold any bytes, so the Screen makes it harmless.
package screen

import "context"

// Chat is what a terminal drives. Start, Submit, CycleMode and Quit are called one at a time, never on the
// goroutine that draws, and their context is cancelled to interrupt them. The terminal shows their errors.
type Chat interface {
	// Start fills the Screen, and keeps it. With an error the chat cannot begin.
	Start(ctx context.Context, s Screen) error
	// Submit takes a task or a slash command, and shows it if it should be shown.
	// An error that matches ErrKeepDraft puts the text back. With quit, the terminal ends.
	Submit(ctx context.Context, text string) (quit bool, err error)
	// CycleMode moves to the next approval mode that policy allows.
	CycleMode(ctx context.Context) error
	// Quit saves. With an error the terminal stays open, since the conversation would be lost.
	// It is also called once a signal has closed the terminal, and then every question fails as cancelled.
	Quit(ctx context.Context) error
	// Commands is local metadata, and may be called at any time.
	Commands() []Command
}

type keepDraft struct{}

func (keepDraft) Error() string { return "the text was not sent" }

// ErrKeepDraft marks the error of a text that was not taken.
var ErrKeepDraft error = keepDraft{}

// Screen is what a Chat may do. It is safe for concurrent use. The methods with a context wait for the user,
// take turns at the keyboard, and fail only with the context's error.
type Screen interface {
	// Show adds an item, or replaces the one that has its ID.
	Show(Item)
	// Stream adds text to the Answer with that ID, which it starts if there is none.
	Stream(id, text string)
	// Remove takes back an item, such as a reply that was cut off and is asked for again.
	Remove(id string)
	// Reset replaces the whole transcript. Its Task items become the composer's history.
	Reset([]Item)
	SetStatus(Status)

	Approve(context.Context, Approval) (Verdict, error)
	Pick(context.Context, Picker) (value string, chosen bool, err error)
	Compose(context.Context, Form) (text string, sent bool, err error)
}

// Kind says who an Item is from.
type Kind int

// The kinds.
const (
	Task    Kind = iota // the user's words, or their slash command
	Answer              // a model's words, usually Markdown
	Call                // a tool call: Title names it, and Text is its progress or result
	Output              // of a slash command, laid out already
	Notice              // from Cordon
	Failure             // an error
)

// State is how a Call stands.
type State int

// The states.
const (
	Running State = iota
	Succeeded
	Failed
	Denied
)

// Item is one entry of the transcript.
type Item struct {
	ID    string // may be "" for one that never changes
	Kind  Kind
	Title string
	Text  string
	State State
}

// Status is the status line.
type Status struct {
	Engine, Image, Network, Mode string // always shown; Image is a whole digest, or "" before there is one
	Model, Stage                 string
	Tokens                       int64
	Unsaved                      bool   // the last save failed
	Activity                     string // what long work is doing, or ""
}

// Command describes a slash command, or one of its fixed arguments.
type Command struct {
	Name    string // without the slash
	Usage   string // its free arguments, such as "QUERY"
	Summary string
	Sub     []Command
}

// Approval asks for the user's word.
type Approval struct {
	Title  string // one line, such as "write src/main.go"
	Reason string // why policy or the mode asks
	Detail string // the whole command or diff
	Diff   bool   // Detail is a unified diff
	Always string // what Always would allow from now on, or "" if that is not offered
}

// Verdict answers an Approval.
type Verdict int

// The verdicts.
const (
	Reject Verdict = iota
	Once
	Always
)

// Picker offers a list, in the order given.
type Picker struct {
	Title   string
	Choices []Choice
}

// Choice is one row of a Picker.
type Choice struct {
	Value, Label, Detail string
	Current              bool // marked in place, and highlighted at first
}

// Form borrows the composer. Its text is no task and no command, and stays out of the history.
type Form struct {
	Title   string
	Prompt  string   // may have several lines
	Options []string // suggested answers, numbered from 1; a typed number comes back as it is
	Action  string   // what Enter does, for the footer, such as "save locally"
	Draft   string   // the text to begin with
}
