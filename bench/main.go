//go:build linux

// Command bench measures Cordon beside each installed peer, in one run and as an ordinary user.
// Run it from the top of the repository, with `make bench`.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

func main() {
	bin := flag.String("bin", "bin", "the `directory` of Cordon's programs")
	only := flag.String("only", "start,engines,box,mcp,pipe,build,stage,checkpoint,journal,conversation,dispatch,memory,trials,trial-memory", "the `measurements` to take")
	role := flag.String("role", "", "internal: the part that runs as the ordinary user")
	flag.Parse()
	var err error
	switch *role {
	case "box":
		err = timeOpenBox(*bin)
	case "checkpoint":
		err = takeCheckpoint(*bin)
	case "fill":
		err = fillJournal(flag.Arg(0))
	case "notes":
		err = fillNotes(flag.Arg(0))
	case "keywords":
		err = timeKeywords()
	case "peak":
		err = printPeak(flag.Args())
	case "vectors":
		err = timeVectors()
	default:
		err = run(*bin, strings.Split(*only, ","))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// row compares Cordon with a peer. A target of 0 is for information.
type row struct {
	what, peer    string
	cordon, other float64
	unit          string
	target        float64
}

func run(bin string, only []string) (err error) {
	lab, err := newLab(bin)
	defer func() { err = errors.Join(err, lab.close()) }()
	if err != nil {
		return err
	}
	var rows []row
	for _, m := range []struct {
		name string
		take func() ([]row, error)
	}{
		{"start", lab.startUp}, {"engines", lab.engines}, {"box", lab.openBox}, {"mcp", lab.mcp}, {"pipe", lab.pipe}, {"build", lab.build},
		{"stage", lab.stage}, {"checkpoint", lab.checkpoint}, {"journal", lab.journal}, {"conversation", conversations},
		{"dispatch", lab.dispatch}, {"memory", lab.memory}, {"trials", lab.trials}, {"trial-memory", lab.trialMemory},
	} {
		if !slices.Contains(only, m.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring", m.name)
		taken, err := m.take()
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		rows = append(rows, taken...)
	}
	return report(rows)
}

func report(rows []row) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MEASUREMENT\tCORDON\tPEER\t\tRATIO\tTARGET")
	missed := 0
	for _, r := range rows {
		ratio, verdict := r.cordon/r.other, ""
		if r.target > 0 && ratio <= r.target {
			verdict = fmt.Sprintf("%.3g, met", r.target)
		} else if r.target > 0 {
			verdict, missed = fmt.Sprintf("%.3g, MISSED", r.target), missed+1
		}
		fmt.Fprintf(table, "%s\t%.1f %s\t%s\t%.1f %s\t%.3f\t%s\n", r.what, r.cordon, r.unit, r.peer, r.other, r.unit, ratio, verdict)
	}
	if err := table.Flush(); err != nil || missed == 0 {
		return err
	}
	return fmt.Errorf("%d targets were missed", missed)
}

// contender is something to time, and how often in each round.
type contender struct {
	name   string
	repeat int
	run    func() error
}

// race takes turns, so that a noisy neighbour slows everyone alike. It returns each median in milliseconds.
func race(rounds int, contenders ...contender) (map[string]float64, error) {
	samples := map[string][]time.Duration{}
	for round := -1; round < rounds; round++ { // the first one warms caches
		for _, c := range contenders {
			for range c.repeat {
				start := time.Now()
				if err := c.run(); err != nil {
					return nil, fmt.Errorf("%s: %w", c.name, err)
				}
				if round >= 0 {
					samples[c.name] = append(samples[c.name], time.Since(start))
				}
			}
		}
		slices.Reverse(contenders)
	}
	return medians(samples), nil
}

func medians(samples map[string][]time.Duration) map[string]float64 {
	middle := map[string]float64{}
	for name, times := range samples {
		slices.Sort(times)
		middle[name] = (times[len(times)/2] + times[(len(times)-1)/2]).Seconds() * 500
	}
	return middle
}
