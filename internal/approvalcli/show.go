package approvalcli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/approvals"
	"cordon/internal/cli"
)

func list(app *cli.App) *cobra.Command {
	return command(app, "list", "List this workspace's approvals, newest first", cli.Arguments(0, 0), func(_ context.Context, c call) error {
		all, unreadable := c.Store().List()
		rows := [][]string{{"ID", "STATE", "OPERATION", "TARGET", "GRANTED"}}
		for _, a := range all {
			rows = append(rows, []string{a.ID, string(a.State), a.Operation, a.Target(), when(a.History[0])})
		}
		var err error
		switch {
		case c.asJSON && unreadable == nil:
			err = app.JSON(all)
		case !c.asJSON && len(all) > 0:
			err = app.Table(rows)
		case unreadable == nil:
			app.Notify("this workspace has no approvals; `cordon approvals grant` records one")
		}
		if err != nil {
			return err
		}
		return unreadable
	})
}

func show(app *cli.App) *cobra.Command {
	return command(app, "show ID", "Show an approval and its history", cli.Arguments(1, 1), func(_ context.Context, c call) error {
		a, err := c.Store().Find(c.args[0])
		if err != nil {
			return err
		} else if c.asJSON {
			return app.JSON(a)
		}
		rows := [][]string{{"id", a.ID}, {"state", string(a.State) + ", " + a.Attestation}, {"operation", a.Operation}}
		names, _ := approvals.Fields(a.Operation)
		for _, name := range names {
			rows = append(rows, []string{name, a.Descriptor[name]})
		}
		rows = append(rows, []string{"scope", strings.Join(a.Scope, ", ")}, nil)
		for _, e := range a.History {
			rows = append(rows, []string{e.Action, fmt.Sprintf("%s at %s, receipt %s", e.State, when(e), e.Receipt)})
			if e.Claimed != "" {
				rows = append(rows, []string{"  claimed", string(e.Claimed)})
			}
			if e.Reported != nil {
				rows = append(rows, []string{"  reported", e.Reported.String()})
			}
			if e.Evidence != "" {
				rows = append(rows, []string{"  evidence", e.Evidence})
			}
		}
		if err = app.Table(rows); a.State.Open() {
			app.Notify(advice(a))
		}
		return err
	})
}

func when(e approvals.Event) string { return e.Time.Local().Format(time.DateTime) }

// advice is for an approval whose outcome is open.
func advice(a *approvals.Approval) string {
	why := "the outcome is not known"
	if last := a.History[len(a.History)-1]; last.Reported != nil {
		why = "what was reported is not what was approved"
	} else if a.State == approvals.Mismatch {
		why = "the result does not fit the record"
	}
	return fmt.Sprintf("%s, so %s is held; do not repeat the %s: find out what happened, and use `cordon approvals reconcile %s` or `cancel`", why, a.Target(), a.Operation, a.ID)
}
