// Package catalog reads and edits the text of a project's .cordon/verifiers.toml. It touches no file.
package catalog

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/termtext"
	"cordon/internal/tomltext"
)

// File is where a workspace keeps its catalog.
const File = ".cordon/verifiers.toml"

// Limits on a catalog. Sizes are in bytes.
const (
	MaxChecks  = 128
	MaxID      = 64
	MaxTimeout = 15 * time.Minute // also that of a check that names none

	maxSize        = 256 << 10
	maxDescription = 512
	maxArgs        = 64
	maxArg         = 4096
	maxPath        = 512
	maxTags        = 16
	maxTag         = 32

	version    = 1
	reservedID = "frontend"
)

// The kinds of check.
const (
	Command        = "command"
	NumericCompare = "numeric-compare"
	PerfBudget     = "perf-budget"
)

// Catalog is a valid file.
type Catalog struct {
	Digest string // of its bytes
	Checks []Check
}

// Check is one entry, with its defaults filled in. Its paths are clean, and start at the top of the workspace.
type Check struct {
	ID          string
	Description string
	Command     []string
	Kind        string
	Dir         string
	Timeout     time.Duration
	Tags        []string
	Reference   string
	Tolerance   Tolerance
	Budget      time.Duration
	Baseline    string

	lines map[string]int // of each key, and under "" of the check itself
}

// Tolerance holds the bounds that a check names. The others are nil.
type Tolerance struct {
	Relative *float64 `json:"relative,omitempty"`
	Absolute *float64 `json:"absolute,omitempty"`
	ULP      *float64 `json:"ulp,omitempty"`
}

// Error is a fault in a catalog.
type Error struct {
	Line  int
	Field string // empty if no one key is at fault
	Err   error
}

func (e *Error) Error() string {
	if e.Field == "" {
		return fmt.Sprintf("%s:%d: %v", File, e.Line, e.Err)
	}
	return fmt.Sprintf("%s:%d: %s: %v", File, e.Line, e.Field, e.Err)
}

// Fault places err at one of the check's keys, or at the check if it lacks that key.
func (c *Check) Fault(field string, err error) error {
	line := c.lines[field]
	if line == 0 {
		line = c.lines[""]
	}
	return &Error{Line: max(line, 1), Field: field, Err: err}
}

// Digest identifies a file's bytes as sha256sum does.
func Digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// UnknownError means that a caller named a check or a tag that the catalog lacks.
type UnknownError struct {
	What, Name string
	Known      []string
}

func (e *UnknownError) Error() string {
	text := fmt.Sprintf("there is no %s %s", e.What, tomltext.Quote(e.Name))
	if len(e.Known) > 0 {
		choice, _ := nearest(e.Name, e.Known)
		text += fmt.Sprintf("; the nearest is %q", choice)
	}
	return text
}

// Select returns the checks that have one of the ids or one of the tags, in the order of the file.
// With neither, it returns all. Each id and each tag must match something.
func (c *Catalog) Select(ids, tags []string) ([]Check, error) {
	var selected []Check
	var allIDs, allTags []string
	for _, check := range c.Checks {
		allIDs, allTags = append(allIDs, check.ID), append(allTags, check.Tags...)
		tagged := slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(check.Tags, tag) })
		if len(ids)+len(tags) == 0 || tagged || slices.Contains(ids, check.ID) {
			selected = append(selected, check)
		}
	}
	for _, id := range ids {
		if !slices.Contains(allIDs, id) {
			return nil, &UnknownError{"check", id, allIDs}
		}
	}
	for _, tag := range tags {
		if !slices.Contains(allTags, tag) {
			return nil, &UnknownError{"check with the tag", tag, allTags}
		}
	}
	return selected, nil
}

// CommandLine is the command as one would type it at the top of the workspace.
func (c *Check) CommandLine() string {
	var words []string
	if c.Dir != "." {
		words = []string{"cd", termtext.Word(c.Dir), "&&"}
	}
	for _, arg := range c.Command {
		words = append(words, termtext.Word(arg))
	}
	return strings.Join(words, " ")
}
