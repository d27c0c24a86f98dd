// Package conversation saves the agent's conversations in Cordon's home.
//
// Each is a directory with two files. The transcript only grows, by one line of JSON for each entry.
// The head is small and is replaced atomically: it says how much of the transcript counts, so
// replacing it commits a save, and a listing reads nothing else.
//
// The lock is advisory, so an editor that writes during a save can still race it.
package conversation

import (
	"crypto/sha256"
	"os"
	"strings"
	"time"

	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/tools"
)

const (
	version     = 1
	titleLength = 72
)

// Outcome is how a turn ended.
type Outcome string

// The outcomes.
const (
	Answered   Outcome = "answered"
	Unverified Outcome = "unverified" // it has an answer, but changed files that nothing covers
	Refused    Outcome = "refused"    // by the model
	Unfinished Outcome = "unfinished" // it is running, or its process died
	Cancelled  Outcome = "cancelled"
	Limited    Outcome = "limit_reached"
	Uncertain  Outcome = "uncertain" // the journal could not take an outcome
	Failed     Outcome = "failed"
	Damaged    Outcome = "damaged" // only in a listing: the conversation cannot be read
)

// Final reports whether the model has had its last word, so that only a new task can follow.
func (o Outcome) Final() bool { return o == Answered || o == Unverified || o == Refused }

// Info is all of a conversation but its transcript.
type Info struct {
	ID            string         `json:"id"`
	Session       string         `json:"session"` // groups its records in the journal; a fork keeps it
	RecoveredFrom string         `json:"recovered_from,omitempty"`
	Title         string         `json:"title"`
	Workspace     string         `json:"workspace"`
	Created       time.Time      `json:"created,omitzero"`
	Updated       time.Time      `json:"updated"`
	Model         string         `json:"model"`
	Origins       []string       `json:"origins,omitempty"` // of the servers that it may be sent to
	Mode          tools.Mode     `json:"mode"`
	Outcome       Outcome        `json:"outcome"` // of the last turn
	Usage         provider.Usage `json:"usage"`
	State         tools.State    `json:"state"`
	Worker        *Worker        `json:"worker,omitempty"`
	Damage        string         `json:"error,omitempty"` // why it is Damaged
}

// Entry is one line of a transcript. It has one of Message, Started, Summary and Inherited.
type Entry struct {
	Time time.Time `json:"time"`

	Message  *provider.Message `json:"message,omitempty"`
	ByCordon bool              `json:"by_cordon,omitempty"` // it has the user's role, but is no task
	Stop     provider.Stop     `json:"stop,omitempty"`      // of a reply
	Receipt  string            `json:"receipt,omitempty"`   // of a tool's result

	Started string   `json:"started,omitempty"` // the id of a tool call, which may have had effects from here on
	Summary *Summary `json:"summary,omitempty"`

	// Inherited identifies, by path, the changes that a worker's stage had when it began.
	Inherited map[string]string `json:"inherited,omitempty"`
}

// IsTask reports whether the user wrote the entry.
func (e Entry) IsTask() bool {
	return e.Message != nil && e.Message.Role == provider.User && !e.ByCordon
}

// Summary stands in for the start of the transcript, in what a model is sent.
type Summary struct {
	Text    string `json:"text"`
	Entries int    `json:"entries"` // how many it covers
}

// Conversation is one writer's copy. It is not safe for concurrent use.
type Conversation struct {
	Info
	entries []Entry
	store   Store
	stored  stored
	busy    bool
	unsaved bool
	turn    *os.File // locks the transcript while a saved turn is Unfinished
}

// New returns an empty conversation in the workspace at the canonical path root. Nothing is stored before Save.
func (s Store) New(root string) *Conversation {
	now := time.Now().UTC()
	id := journal.NewID(now)
	return &Conversation{Info: Info{ID: id, Session: id, Workspace: root, Created: now}, store: s, stored: stored{sum: sha256.New()}}
}

// Transient returns an empty conversation that Save does not store, for a caller that keeps the transcript itself.
func Transient() *Conversation { return &Conversation{} }

// Entries is the whole transcript, which the caller must not change.
func (c *Conversation) Entries() []Entry { return c.entries }

// Whole is a conversation as it is printed.
type Whole struct {
	Info
	Entries []Entry `json:"entries"`
}

// Whole returns it.
func (c *Conversation) Whole() Whole { return Whole{c.Info, c.entries} }

// Stored reports whether a save under its ID has succeeded.
func (c *Conversation) Stored() bool { return c.stored.head != nil }

// Busy reports whether another writer was in the middle of a turn when the conversation was loaded.
func (c *Conversation) Busy() bool { return c.busy }

// Add appends to the transcript, in memory.
func (c *Conversation) Add(e Entry) {
	if e.Time = time.Now().UTC(); c.Title == "" && e.IsTask() {
		c.Title = title(e.Message.Text)
	}
	c.entries = append(c.entries, e)
}

func title(task string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(task), "\n")
	count := 0
	for i := range line {
		if count++; count > titleLength {
			return line[:i] + "..."
		}
	}
	return strings.TrimSpace(line)
}
