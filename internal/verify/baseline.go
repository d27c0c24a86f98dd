package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"cordon/internal/journal"
	"cordon/internal/rootfile"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/numeric"
	"cordon/internal/verify/tree"
	"cordon/policy"
)

const (
	baselineVersion              = 1
	minBaselineMS, maxBaselineMS = 1e-3, 1e12
)

func parseBaseline(data []byte) (ms float64, err error) {
	const form = `a baseline is {"version": 1, "wall_time_ms": N}, with N above zero`
	set, err := numeric.Parse(data)
	if err != nil {
		return 0, fmt.Errorf("%w; %s", err, form)
	}
	version, keys := float64(baselineVersion), 1
	if set.Has("version") {
		version, keys = set.Number("version"), 2
	}
	if version > baselineVersion {
		return 0, fmt.Errorf("its version %v is newer than this Cordon, which reads version %d", version, baselineVersion)
	}
	if ms = cmp.Or(set.Number("wall_time_ms"), set.Number("wallTimeMs")); version != baselineVersion || set.Len() != keys || ms < minBaselineMS || ms > maxBaselineMS {
		return 0, errors.New(form)
	}
	return ms, nil
}

// Baseline is what RecordBaseline did.
type Baseline struct {
	File       string  `json:"file"`
	Recorded   bool    `json:"recorded"`
	WallTimeMS float64 `json:"wall_time_ms,omitempty"`
	PreviousMS float64 `json:"previous_ms,omitempty"`
	Run        Result  `json:"run"`
}

// RecordBaseline runs a perf-budget check once, and saves its time if the command succeeded.
// That run is judged against nothing, so its record is no pass. Of o, the selection is not used.
func (p *Project) RecordBaseline(ctx context.Context, id string, o Options) (*Baseline, error) {
	checks, err := p.Select([]string{id}, nil)
	if err != nil {
		return nil, err
	}
	c := checks[0]
	if c.Baseline == "" {
		return nil, fmt.Errorf("%s has no baseline; give it one with `cordon verifiers edit %[1]s --kind perf-budget --baseline .cordon/baselines/%[1]s.json`", id)
	}
	t, err := p.files()
	if err != nil {
		return nil, err
	}
	b := &Baseline{File: c.Baseline}
	if b.PreviousMS, err = p.replaceable(t, c); err != nil {
		return nil, err
	}
	if o.Started != nil {
		o.Started(c, 0, 1)
	}
	b.Run = p.runCheck(ctx, o, c, 0, 1, standard{}, func(r *Result, m measurement) {
		r.Verdict, r.Report = journal.CheckUnmeasured, &journal.Report{MeasuredMS: max(milliseconds(m.took), minBaselineMS)}
	})
	if b.Run.Reason != "" {
		return b, nil
	}
	// The command may have put something else there.
	if _, err = p.replaceable(t, c); err != nil {
		return nil, err
	}
	b.WallTimeMS, b.Recorded = b.Run.Report.MeasuredMS, true
	if err := t.Write(c.Baseline, fmt.Appendf(nil, "{\"version\": %d, \"wall_time_ms\": %.3f}\n", baselineVersion, b.WallTimeMS)); err != nil {
		return nil, fmt.Errorf("write %s: %w", c.Baseline, err)
	}
	return b, nil
}

// replaceable allows a new file or an earlier baseline, where a step could write too, or in Cordon's own directory.
// The catalog names the place, and it may be a stranger's.
func (p *Project) replaceable(t tree.Tree, c catalog.Check) (previous float64, err error) {
	var protected []string
	for _, name := range policy.ProtectedPaths() {
		if name != path.Dir(catalog.File) {
			protected = append(protected, "**/"+name)
		}
	}
	rules := p.setting.Policy.Paths
	data, readErr := t.Read(c.Baseline, 1<<20)
	switch err = t.CheckWrite(c.Baseline); {
	case tree.Matches(protected, strings.ToLower(c.Baseline)) || tree.Matches(slices.Concat(rules.ReadOnly, rules.NoWrite), c.Baseline):
		err = errors.New("it is a protected path")
	case err != nil || readErr != nil && !rootfile.Absent(readErr):
		err = cmp.Or(err, readErr)
	case readErr == nil:
		if previous, err = parseBaseline(data); err != nil {
			err = fmt.Errorf("it holds something else (%w), which only you may remove", err)
		}
	}
	if err != nil {
		return 0, c.Fault("baseline", fmt.Errorf("%s is not written: %w; name a file such as %q", tomltext.Quote(c.Baseline), err, ".cordon/baselines/"+c.ID+".json"))
	}
	return previous, nil
}
