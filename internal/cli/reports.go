package cli

import (
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"cordon/images"
	"cordon/internal/journal"
	"cordon/internal/workspace"
	"cordon/runner"
)

func (a *App) operationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "operations",
		Short: "List the journal's records, newest first",
		Long: `List the journal's records, newest first. They hold hashes, never arguments or output.
An "unknown" step lost its owner before it ended: check the workspace, since it is never run again.`,
		Args: Arguments(0, 0),
	}
	asJSON, limit := JSONFlag(cmd), cmd.Flags().Int("limit", 100, "list at most `N` records")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *limit < 1 {
			return Usage(cmd, "--limit must be more than zero")
		}
		r := a.Runner(runner.Config{})
		defer r.Close()
		records, err := r.Operations(cmd.Context(), *limit)
		if err != nil {
			return err
		}
		if *asJSON {
			return a.JSON(records)
		}
		rows := [][]string{{"ID", "STARTED", "KIND", "OUTCOME", "STATUS", "TOOK", "IMAGE"}}
		for _, r := range records {
			status, took, image := "-", "-", "-"
			if r.ExitCode != nil && r.DurationMS != nil {
				status, took = strconv.Itoa(*r.ExitCode), (time.Duration(*r.DurationMS) * time.Millisecond).String()
			}
			if r.Image != "" {
				image = images.Short(r.Image)
			}
			rows = append(rows, []string{r.ID, r.Started.Local().Format(time.DateTime), r.Kind, string(r.Outcome), status, took, image})
		}
		return a.Table(rows)
	}
	return cmd
}

func (a *App) pathsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "paths", Short: "Print where Cordon reads and keeps its files", Args: Arguments(0, 0)}
	asJSON := JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		h, w, err := a.Runner(runner.Config{}).Locate()
		if err != nil && !errors.Is(err, workspace.ErrUnfit) {
			return err
		}
		rows := [][]string{
			{"home", h.Data}, {"config", h.ConfigFile()}, {"managed", runner.ManagedDir},
			{"images", h.Images()}, {"journal", h.Journal()}, {"signing_key", journal.KeyFile(h.Journal())}, {"stages", h.Stages()}, {"checkpoints", h.Checkpoints()}, {"artifacts", h.Artifacts()},
			{"cache", h.Cache},
		}
		if p, err := runner.ManagedPolicy(); err == nil { // the other paths help to mend it
			rows = append(rows, []string{"system_images", p.Execution.SystemImages})
		}
		if file := os.Getenv("CORDON_POLICY"); file != "" {
			rows = append(rows, []string{"managed_file", file})
		}
		if err == nil {
			rows = append(rows, []string{"workspace", w.Root}, []string{"workspace_cache", h.WorkspaceCache(w.Root)})
		}
		if !*asJSON {
			return a.Table(rows)
		}
		paths := map[string]string{}
		for _, row := range rows {
			paths[row[0]] = row[1]
		}
		return a.JSON(paths)
	}
	return cmd
}

// StoreName is the word for the store that an image is in.
func StoreName(info images.Info) string {
	if info.System {
		return "system"
	}
	return "user"
}

// CompleteImages offers the names and digests in the stores.
func (a *App) CompleteImages(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var choices []cobra.Completion
	if catalog, err := a.Runner(runner.Config{}).Images(); err == nil {
		all, _ := catalog.List() // a shell has no place for an error
		for _, info := range all {
			if choices = append(choices, info.Names...); len(info.Names) == 0 {
				choices = append(choices, images.Short(info.Digest))
			}
		}
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
