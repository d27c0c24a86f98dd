package verifycli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/runner"
)

const maxLine = 500 // characters of one line of output

// session shows checks as they run.
type session struct {
	*runOptions
	app    *cli.App
	runner *runner.Runner
	ctx    context.Context
	cancel func()
	text   io.Writer // for the report as text: stderr, if stdout has another form of it

	mu      sync.Mutex // also held while the user is asked
	status  string     // of the check that is running
	since   time.Time
	notices []string // of that check
	told    map[string]bool
}

func newSession(ctx context.Context, app *cli.App, o *runOptions) *session {
	s := &session{runOptions: o, app: app, text: app.Stdout, told: map[string]bool{}}
	if o.json || o.junit == toStdout {
		s.text = app.Stderr
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.runner = app.Runner(runner.Config{Flags: o.flags, Notify: s.notify, Confirm: s.confirm})
	o.Started, o.Finished = s.started, s.finished
	var signals <-chan os.Signal
	if app.Host == nil {
		signals = cli.ForwardedSignals()
	} else {
		o.ReadOnly = app.Host.ReadOnly
	}
	interval := 30 * time.Second
	if app.Host != nil || console.IsTerminal(app.Stderr) {
		interval = time.Second
	}
	go func() {
		for ticks := time.Tick(interval); s.ctx.Err() == nil; {
			select {
			case <-s.ctx.Done():
			case <-ticks:
				s.tick()
			case sig := <-signals:
				if sig != syscall.SIGUSR1 && sig != syscall.SIGUSR2 {
					s.cancel()
				}
			}
		}
	}()
	return s
}

func (s *session) close() {
	s.cancel()
	_ = s.runner.Close() // every record is on disk already
}

// notify says each thing once, though every check's box would say it again.
func (s *session) notify(notice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notices = append(s.notices, notice); !s.told[notice] {
		s.told[notice] = true
		s.app.Notify(notice)
	}
}

func (s *session) confirm(question string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.yes || s.app.Confirm(question, "")
}

func (s *session) started(c catalog.Check, index, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notices = nil; s.ctx.Err() == nil {
		s.status, s.since = fmt.Sprintf("running %s (%d of %d)", c.ID, index+1, count), time.Now()
		s.app.Meter.Update(s.status, 0, 0)
	}
}

func (s *session) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if elapsed := time.Since(s.since).Truncate(time.Second); s.status != "" && elapsed > 0 {
		s.app.Meter.Update(fmt.Sprintf("%s, %v so far", s.status, elapsed), 0, 0)
	}
}

func (s *session) stopped(r *verify.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status, r.Notices = "", slices.Clone(s.notices)
	s.app.Meter.Clear()
}

func (s *session) finished(r *verify.Result) {
	s.stopped(r)
	label := cmp.Or(map[journal.Verdict]string{journal.CheckPassed: "PASS", journal.CheckFailed: "FAIL"}[r.Verdict], "NOT MEASURED")
	var facts []string
	if r.ExitCode != nil {
		facts = append(facts, verify.Duration(r.DurationMS))
	}
	if report := r.Report; report != nil && r.Verdict == journal.CheckPassed && report.BudgetMS > 0 {
		facts = append(facts, fmt.Sprintf("%.2f of its budget of %s", report.Ratio, verify.Duration(report.BudgetMS)))
	}
	fmt.Fprintf(s.text, "%s %s (%s)\n", label, r.ID, strings.Join(append(facts, "receipt "+r.Receipt), ", "))
	if r.Verdict == journal.CheckPassed {
		return
	}
	details := r.MoreDetails()
	for _, line := range append(strings.Split(r.Reason, "\n"), details[:min(len(details), termtext.Listed)]...) {
		fmt.Fprintf(s.text, "    %s\n", termtext.Line(line))
	}
	if len(details) > termtext.Listed {
		fmt.Fprintf(s.text, "    and %d more; see --json\n", r.Report.FailedKeys-termtext.Listed)
	}
	if r.Report == nil && r.Outcome != journal.Cancelled && s.text == io.Writer(s.app.Stdout) {
		s.printTail(r)
	}
}

// printTail marks each line, so that output cannot imitate a verdict.
func (s *session) printTail(r *verify.Result) {
	if r.Output == "" || s.tail == 0 {
		return
	}
	lines := strings.Split(termtext.Lines(strings.TrimRight(r.Output, "\r\n")), "\n")
	if len(lines) > s.tail || r.OutputDropped > 0 {
		lines = lines[max(0, len(lines)-s.tail):]
		fmt.Fprintf(s.text, "    the end of its output (--tail sets how many lines):\n")
	}
	for _, line := range lines {
		if short := fmt.Sprintf("%.*s", maxLine, line); short != line {
			line = short + "..."
		}
		fmt.Fprintln(s.text, strings.TrimRight("    | "+line, " "))
	}
}
