package backupcli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"cordon/internal/backup"
	"cordon/internal/cli"
	"cordon/internal/journal"
	"cordon/internal/reset"
	"cordon/internal/signkey"
)

func leftOut() []string {
	return []string{"credentials", "configuration", "trust grants", "the signing key", "images", "models", "workbenches", "skills", "stages", "checkpoints", "dispatches", "approvals", "caches"}
}

func count(n int64, thing string) string { return english.Plural(int(n), thing, "") }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

type verified struct{ backup.Summary }

func (v verified) summary() backup.Summary { return v.Summary }

func (v verified) rows() [][]string {
	var holds []string
	for _, c := range []struct {
		n    int64
		text string
	}{
		{v.Memory, "memory"}, {v.Journal, "a journal of " + count(v.Operations, "operation")}, {v.Conversations, count(v.Conversations, "conversation")},
		{v.Evidence, count(v.Evidence, "evidence bundle")}, {v.Artifacts, count(v.Artifacts, "artifact")}, {v.Feedback, count(v.Feedback, "feedback note")},
	} {
		if c.n > 0 {
			holds = append(holds, c.text)
		}
	}
	rows := [][]string{
		{"backup", v.Path}, {"created", v.Created.Local().Format(time.DateTime)},
		{"holds", cmp.Or(strings.Join(holds, ", "), "nothing")}, {"size", size(v.Bytes) + " in " + count(v.Files, "file")},
	}
	if v.Signed {
		rows = append(rows, []string{"signed by", v.Key})
	} else if rows = append(rows, []string{"signed by", "no key"}); v.Key != "" {
		rows = append(rows, []string{"journal's key", v.Key})
	}
	for _, d := range v.Damaged {
		rows = append(rows, []string{"damaged", d.Item + ": " + d.Reason})
	}
	return rows
}

type created struct {
	backup.Summary
	LeftOut   []string     `json:"left_out"`
	Unapplied []reset.Work `json:"unapplied"`
}

func (c created) summary() backup.Summary { return c.Summary }

func (c created) rows() [][]string {
	rows := append(verified{c.Summary}.rows(), []string{"left out", strings.Join(c.LeftOut, ", ")})
	for _, w := range c.Unapplied {
		rows = append(rows, []string{"NOT SAVED", w.What + ", which exists nowhere else"})
	}
	return rows
}

type restored struct{ backup.Restored }

func (r restored) summary() backup.Summary { return r.Summary }

func (r restored) rows() [][]string {
	rows := append(verified{r.Summary}.rows(), []string{"new home", r.Home})
	if r.NewKey != "" {
		rows = append(rows, []string{"new key", r.NewKey})
	}
	return rows
}

func judge(s backup.Summary) error {
	if len(s.Damaged) == 0 {
		return nil
	}
	return cli.Exit{Status: cli.StatusReview, Err: fmt.Errorf("%s in the home could not be saved in a form that restores; all the rest was. "+
		"Keep any earlier backup too. If any part could be read, it is in %s/damaged", count(int64(len(s.Damaged)), "damaged item"), s.Path)}
}

// ownKeys are those that the home in force has or had.
func ownKeys(ctx context.Context, o backup.Options) []signkey.Public {
	key, err := journal.ReadKey(o.Home.Journal())
	if err != nil {
		return nil
	}
	return append(journal.EarlierKeys(ctx, o.Home.Journal()), key.Public())
}

// doubt tells the user if nothing ties a backup to them.
func doubt(app *cli.App, s backup.Summary, pinned string, own []signkey.Public) {
	if !s.Signed {
		app.Notify("the backup is not signed, so whoever could write to it could have changed it unnoticed")
	} else if pinned == "" && !slices.ContainsFunc(own, func(key signkey.Public) bool { return key.Fingerprint() == s.Key }) {
		app.Notify("anyone could have made the key that signed the backup; compare it with the one that `backup create` printed, or name that with --key")
	}
}
