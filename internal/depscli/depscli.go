// Package depscli is the `cordon deps` command. Only cordon-extra links it.
package depscli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/egress"
	"cordon/internal/fetch"
	"cordon/internal/release"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

const statusReview = 3

// Complete gives the command its flags and its work.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Use, cmd.Args = "deps [flags]", cli.Arguments(0, 0)
	cmd.Long = `Fetch the packages that go.sum, package-lock.json, uv.lock and hashed requirements files name, from the
registries that policy names. Hashes are checked, and nothing is executed. Install them in an ordinary step.
A registry's login comes from ~/.netrc, or the file that NETRC names.
The exit status is 1 if something failed, and 3 if a lockfile names something that cannot be fetched by hash.`
	cmd.Example = "  cordon deps && cordon run -- npm ci"
	var o fetch.Options
	cmd.Flags().StringVar(&o.Python, "python", "", "fetch wheels for Python `VERSION`, not for the workspace's")
	cmd.Flags().BoolVar(&o.EveryWheel, "every-wheel", false, "fetch wheels for every Python and C library, and source archives")
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.Python != "" && !fetch.IsPythonVersion(o.Python) {
			return cli.Usage(cmd, "%q is no value for --python, which takes a version such as 3.12", o.Python)
		}
		var results []fetch.Result
		err := cli.Interruptible(cmd.Context(), func(ctx context.Context) (err error) {
			results, err = run(ctx, app, o)
			return err
		})
		if errors.Is(err, cli.ErrCancelled) {
			return errors.New("cancelled; what was fetched is kept for the next `cordon deps`")
		}
		if results != nil {
			err = errors.Join(err, report(app, results, *asJSON))
		}
		if err == nil && slices.ContainsFunc(results, func(r fetch.Result) bool { return len(r.Skipped) > 0 }) {
			return cli.Exit{Status: statusReview}
		}
		return err
	}
}

// run returns results also when some of them are failures.
func run(ctx context.Context, app *cli.App, o fetch.Options) (results []fetch.Result, err error) {
	r := app.Runner(runner.Config{})
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	if o.Hidden, err = s.Hidden(); err != nil {
		return nil, err
	}
	o.Transport, err = egress.New(egress.Options{
		Policy: s.Policy, Reload: func() (*policy.Policy, error) { return r.Reload(s) }, UserAgent: "cordon/" + release.Version,
	})
	if err != nil {
		return nil, err
	}
	defer o.Transport.Close()
	o.Root, o.Dir, o.Policy = s.Workspace.Root, s.Workspace.Dir, s.Policy
	o.Cache, o.Store = s.Home.Packages(), workspace.Dependencies(s.Home, o.Root)
	o.Progress, o.Notify = app.Meter.Update, app.Notify
	op := runner.HostOperation{Kind: "deps"}
	if o.Python != "" {
		op.Args = []string{"--python", o.Python}
	}
	if o.EveryWheel {
		op.Args = append(op.Args, "--every-wheel")
	}
	err = r.Record(ctx, s, op, func() (_ string, err error) {
		if results, err = fetch.Run(ctx, o); err != nil {
			return "", err
		}
		return "", fetch.Failure(results)
	})
	return results, err
}

func report(app *cli.App, results []fetch.Result, asJSON bool) error {
	rows := [][]string{{"LOCKFILE", "FETCHED", "CACHED", "OTHER PLATFORM", "SKIPPED", "ERRORS"}}
	for _, r := range results {
		row := []string{r.Lockfile}
		for _, n := range []int{r.Fetched, r.Cached, r.Foreign, len(r.Skipped), len(r.Failed)} {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, row)
		tell(app, r.Lockfile+": skipped ", r.Skipped)
		tell(app, r.Lockfile+": ", r.Failed)
	}
	if asJSON {
		return app.JSON(results)
	}
	return app.Table(rows)
}

func tell(app *cli.App, prefix string, problems []string) {
	for i, problem := range problems {
		if i == termtext.Listed {
			app.Notify(fmt.Sprintf("%s%d more; --json lists them all", prefix, len(problems)-i))
			return
		}
		app.Notify(prefix + problem)
	}
}
