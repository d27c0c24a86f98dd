package memory

import "time"

// Global is the scope of what every workspace shares. Any other scope is a workspace's canonical path.
const Global = "global"

// State says whether recall finds a note.
type State string

// The states.
const (
	Current    State = "current"
	Superseded State = "superseded"
	Forgotten  State = "forgotten" // until it is restored
)

// Source says who wrote something.
type Source string

// The sources.
const (
	ByUser    Source = "user"
	ByModel   Source = "model"   // through a tool
	ByCapture Source = "capture" // the fast model, from a conversation
)

// Note is one fact. Its text never changes: a correction is another note.
type Note struct {
	ID           string    `json:"id"`
	Scope        string    `json:"scope"`
	Text         string    `json:"text"`
	State        State     `json:"state"`
	Source       Source    `json:"source"`
	Session      string    `json:"session,omitempty"` // of the journal, for one that a model wrote
	SupersededBy string    `json:"superseded_by,omitempty"`
	Created      time.Time `json:"created"`
	Updated      time.Time `json:"updated"`
	Recalls      int64     `json:"recalls"`
	Withheld     bool      `json:"withheld,omitempty"` // Text is Shield's notice, in place of the stored one
	Warning      string    `json:"warning,omitempty"`  // Shield's, to show with a text that it lets pass
}

// Draft is a note to be.
type Draft struct {
	Text    string
	Global  bool
	Source  Source
	Session string
}

// Link joins two notes.
type Link struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Relation string `json:"relation"`
}

// Change is one entry of a note's history.
type Change struct {
	Time   time.Time `json:"time"`
	Action string    `json:"action"`
	Source Source    `json:"source"`
	Other  string    `json:"other,omitempty"` // the note at the other end of a link or a correction
}

// Detail is a note with what surrounds it.
type Detail struct {
	Note
	Links   []Link   `json:"links"`
	History []Change `json:"history"`
}
