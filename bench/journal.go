//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"cordon/internal/home"
	"cordon/internal/journal"
)

// fillJournal records the journal's one step again, as an intent and an outcome, until there are count of them.
func fillJournal(count string) error {
	ctx := context.Background()
	n, err := strconv.Atoi(count)
	if err != nil {
		return err
	}
	h, err := home.Find()
	if err != nil {
		return err
	}
	j, err := journal.Open(ctx, h.Journal(), journal.Hooks{})
	if err != nil {
		return err
	}
	model, err := j.List(ctx, 1)
	var batch []journal.Record
	for i := 1; i < n && err == nil; i++ {
		outcome := model[0]
		outcome.ID = journal.NewID(time.Now())
		batch = append(batch, journal.Record{ID: outcome.ID, Outcome: journal.Running}, outcome)
		if i%1000 == 0 || i == n-1 {
			batch, err = batch[:0], j.Save(ctx, batch...)
		}
	}
	return errors.Join(err, j.Close())
}

// journal compares an audit with itself at a tenth of the size, and with hashing a dump of the same tables.
func (l *lab) journal() ([]row, error) {
	peaks := map[int][]float64{}
	var contenders []contender
	for _, n := range []int{many / 10, many} {
		count := strconv.Itoa(n)
		for _, cmd := range []*exec.Cmd{l.command("small", count, "cordon", "run", "true"), l.command("small", count, "bench", "-role=fill", count)} {
			if _, err := output(cmd); err != nil {
				return nil, err
			}
		}
		for range 5 {
			_, mib, err := l.peak(l.command("small", count, "cordon", "journal", "verify"))
			if peaks[n] = append(peaks[n], mib); err != nil {
				return nil, err
			}
		}
		contenders = append(contenders, contender{count, 1, func() error {
			printed, err := output(l.command("small", count, "cordon", "journal", "verify"))
			if err != nil || !strings.Contains(printed, " "+count+" operations") {
				return errors.Join(err, fmt.Errorf("it printed %q", printed))
			}
			return nil
		}})
	}
	const peer = "sqlite3 .dump | sha256sum"
	few, all := contenders[0].name, contenders[1].name
	_, missing := exec.LookPath("sqlite3")
	if missing == nil {
		contenders = append(contenders, contender{peer, 1, func() error {
			_, err := output(l.command("small", all, "bash", "-o", "pipefail", "-c", `sqlite3 "$CORDON_HOME/journal.sqlite" .dump | sha256sum`))
			return err
		}})
	}
	medians, err := race(5, contenders...)
	if err != nil {
		return nil, err
	}
	// The median, since one late garbage collection moves a peak by several MiB.
	peakMiB := func(n int) float64 { return slices.Sorted(slices.Values(peaks[n]))[len(peaks[n])/2] }
	rows := []row{
		{"journal verify, 100,000 rows", "10,000 rows", medians[all], medians[few], "ms", 12},
		{"its peak memory", "10,000 rows", peakMiB(many), peakMiB(many / 10), "MiB", 1.2},
	}
	if missing == nil {
		rows = append(rows, row{rows[0].what, peer, medians[all], medians[peer], "ms", 0})
	}
	return rows, nil
}
