package evidence

import (
	"math"
	"slices"
	"time"

	"cordon/internal/findings"
	"cordon/internal/journal"
)

// version is that of a bundle's format.
const version = 1

// Overview sums a bundle up. Apart from Unverified and the tags, it has only what verified records say.
type Overview struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Source  Source `json:"source"`

	Started    *time.Time              `json:"started"` // nil with no verified run
	Runs       []string                `json:"runs"`
	Unverified []string                `json:"unverified_runs"`
	Sessions   []string                `json:"sessions"`
	Stages     []string                `json:"stages"`
	Engines    []string                `json:"engines"`
	Images     []string                `json:"images"`
	Statuses   map[journal.Outcome]int `json:"statuses"`
	Checks     map[journal.Verdict]int `json:"checks"`
	Totals     Totals                  `json:"totals"`

	Tags             []journal.Tag `json:"tags"`
	FailureCauses    []journal.Tag `json:"failure_causes"`
	FirstPassSuccess bool          `json:"first_pass_success"`
	Obstacles        []string      `json:"first_pass_obstacles"`

	Files []string `json:"files"`
}

// Totals add up what was measured. One that no run has is left out.
type Totals struct {
	Runs        int      `json:"runs"`
	WallMS      *float64 `json:"wall_ms,omitempty"`
	UserMS      *float64 `json:"user_cpu_ms,omitempty"`
	SystemMS    *float64 `json:"system_cpu_ms,omitempty"`
	PeakRSS     int64    `json:"peak_process_rss_bytes,omitempty"` // the greatest
	OutputBytes *int64   `json:"output_bytes,omitempty"`
}

func summarise(in Input, runs []journal.Sealed, found []Finding) Overview {
	var plain []journal.Finding
	for _, f := range found {
		plain = append(plain, f.Finding)
	}
	distinct := func(field func(journal.Sealed) string) []string {
		values := []string{}
		for _, run := range runs {
			if value := field(run); value != "" {
				values = append(values, value)
			}
		}
		slices.Sort(values)
		return slices.Compact(values)
	}
	o := Overview{
		Version: version, ID: in.Source.BundleID(), Source: in.Source, Runs: []string{}, Unverified: []string{},
		Sessions: distinct(func(s journal.Sealed) string { return s.Session }), Stages: distinct(func(s journal.Sealed) string { return s.Stage }),
		Engines: distinct(func(s journal.Sealed) string { return s.Engine }), Images: distinct(func(s journal.Sealed) string { return s.Image }),
		Statuses: map[journal.Outcome]int{}, Checks: map[journal.Verdict]int{},
		Tags: findings.Among(journal.Tags, plain), FailureCauses: findings.Causes(plain), Files: allFiles(),
	}
	o.Obstacles = obstacles(in, runs, o.FailureCauses)
	o.FirstPassSuccess = len(runs) > 0 && len(o.Obstacles) == 0
	for _, op := range in.Operations {
		if op.Integrity != nil {
			o.Unverified = append(o.Unverified, op.ID)
		}
	}
	for _, run := range runs {
		if o.Started == nil {
			o.Started = &run.Started
		}
		o.Runs = append(o.Runs, run.ID)
		if o.Statuses[run.Outcome]++; run.Check != nil && run.Check.Verdict != "" {
			o.Checks[run.Check.Verdict]++
		}
		o.Totals.add(run.Record)
	}
	return o
}

func (t *Totals) add(r journal.Record) {
	t.Runs++
	if u := r.Usage; u != nil {
		t.WallMS, t.UserMS, t.SystemMS = sumMS(t.WallMS, &u.WallMS), sumMS(t.UserMS, u.UserMS), sumMS(t.SystemMS, u.SystemMS)
		t.PeakRSS = max(t.PeakRSS, u.PeakRSS)
	}
	for _, s := range streams(r.Output) {
		if t.OutputBytes == nil {
			t.OutputBytes = new(int64)
		}
		*t.OutputBytes += s.Bytes
	}
}

func sumMS(total, more *float64) *float64 {
	if total == nil {
		return more
	} else if more == nil {
		return total
	}
	return new(math.Round((*total+*more)*1000) / 1000)
}

type stream struct {
	name string
	*journal.Stream
}

func streams(o *journal.Output) []stream {
	if o == nil {
		return nil
	}
	all := []stream{{"stdout", o.Stdout}, {"stderr", o.Stderr}, {"combined", o.Combined}, {"terminal", o.Terminal}}
	return slices.DeleteFunc(all, func(s stream) bool { return s.Stream == nil })
}
