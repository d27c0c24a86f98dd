package verifycli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/discover"
)

type author struct {
	*change
	cmd             *cobra.Command
	exclude, rename []string
	dryRun          string
}

func authorCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "author [flags]", Short: "Find the project's checks, and add them to the catalog", Args: cli.Arguments(0, 0),
		Long: `Find Go, Cargo, package-script, pytest, CMake and Make checks by reading the project's files. Nothing is run.
The checks that the catalog has are kept. Without your word, nothing is written and the exit status is 3.`,
		Example: "  cordon verifiers author\n  cordon verifiers author --exclude go-vet --rename go-test=unit --dry-run unit --yes",
	}
	a := &author{change: newChange(app, cmd), cmd: cmd}
	cmd.Flags().StringSliceVar(&a.exclude, "exclude", nil, "leave out the proposal with this `ID`")
	cmd.Flags().StringSliceVar(&a.rename, "rename", nil, "give a proposal another id, as `ID=NEW`")
	cmd.Flags().StringVar(&a.dryRun, "dry-run", "", "once the catalog is written, run the check with this `ID`")
	cmd.RunE = func(*cobra.Command, []string) error {
		err := a.apply(a.propose)
		if err == nil && a.dryRun != "" {
			err = a.try()
		}
		return a.finish(err)
	}
	return cmd
}

func (a *author) propose(d *verify.Draft) error {
	existing, err := catalog.Parse([]byte(d.Text))
	if err != nil {
		return err
	}
	found, err := discover.Find(d.Files, existing.Checks)
	if err != nil {
		return err
	}
	for _, skipped := range found.Skipped {
		a.app.Notify("skipped " + skipped)
	}
	if len(found.Proposals)+found.Known == 0 {
		return errors.New("found no Go, Cargo, package-script, pytest, CMake or Make check; add your own with `cordon verifiers add ID -- COMMAND`")
	}
	if a.Proposals, err = a.choose(found.Proposals); err != nil {
		return err
	}
	known := slices.ContainsFunc(existing.Checks, func(c catalog.Check) bool { return c.ID == a.dryRun })
	for _, p := range a.Proposals {
		if d.Text, err = catalog.Add(d.Text, p.Fields()); err != nil {
			return err
		}
		known = known || p.ID == a.dryRun
	}
	if a.cmd.Flags().Changed("dry-run") && !known {
		return cli.Usage(a.cmd, "--dry-run: the catalog would have no check %q", a.dryRun)
	}
	return nil
}

// choose applies --exclude and --rename, which name the ids as they are proposed without either.
func (a *author) choose(proposals []discover.Proposal) (chosen []discover.Proposal, _ error) {
	var ids []string
	for _, p := range proposals {
		ids = append(ids, p.ID)
	}
	renamed, named := map[string]string{}, slices.Clone(a.exclude)
	for _, pair := range a.rename {
		id, to, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, cli.Usage(a.cmd, "%q is no value for --rename, which takes ID=NEW", pair)
		}
		renamed[id], named = to, append(named, id)
	}
	for _, id := range named {
		if !slices.Contains(ids, id) {
			return nil, cli.Usage(a.cmd, "%q is not among the new proposals (%s)", id, termtext.List(ids))
		}
	}
	for _, p := range proposals {
		if slices.Contains(a.exclude, p.ID) {
			continue
		} else if to, ok := renamed[p.ID]; ok {
			p.ID = to
		}
		chosen = append(chosen, p)
	}
	return chosen, nil
}

// try reads the file that was written, as any run does. The word for writing is none for an "ask" rule.
func (a *author) try() error {
	s := newSession(a.cmd.Context(), a.app, &runOptions{Options: verify.Options{IDs: []string{a.dryRun}}, json: a.json, tail: defaultTail})
	defer s.close()
	var err error
	if a.DryRun, err = s.run(); err != nil {
		a.DryRun, err = verify.NotRun(err), fmt.Errorf("--dry-run: %w", err)
	}
	return exitFor(a.DryRun.Verdict, err)
}
