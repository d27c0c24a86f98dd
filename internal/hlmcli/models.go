package hlmcli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"cordon/hlmbridge/models"
	"cordon/internal/cli"
	"cordon/internal/egress"
	"cordon/internal/release"
	"cordon/policy"
	"cordon/runner"
)

// modelCommands returns those that list, add and remove models. Each also works outside a workspace.
func (c commands) modelCommands() []*cobra.Command {
	return []*cobra.Command{c.catalog(), c.fetch(), c.importModel(), c.remove()}
}

func (c commands) catalog() *cobra.Command {
	cmd := &cobra.Command{Use: "catalog [flags]", Short: "List the known releases and the installed models", Args: cli.Arguments(0, 0)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		store, err := c.store()
		if err != nil {
			return err
		}
		catalog, err := store.Catalog()
		if err != nil {
			return err
		}
		return show(c.App, catalog, *asJSON)
	}
	return cmd
}

func (c commands) store() (models.Store, error) {
	h, err := c.Runner(runner.Config{}).Home()
	return models.In(h), err
}

func (c commands) fetch() *cobra.Command {
	var remote models.Remote
	cmd := c.changeModels("fetch [flags] NAME", "Download a model, verify it and install it", 1, true, func(name string) error { return remote.Check(name) },
		func(ctx context.Context, w modelWork, args []string) (_ report, err error) {
			remote.Endpoint = os.Getenv("HF_ENDPOINT")
			remote.Transport, err = egress.New(egress.Options{
				Policy: w.Setting.Policy, Reload: func() (*policy.Policy, error) { return w.Runner.Reload(w.Setting) }, UserAgent: "cordon/" + release.Version,
			})
			if err != nil {
				return nil, err
			}
			defer remote.Transport.Close()
			return w.Fetch(ctx, args[0], remote)
		})
	cmd.Long = `Download a release of the catalog, or a Hugging Face causal model in safetensors, within the network policy.
The HLM5 releases allow no commercial use. HF_ENDPOINT names a mirror of the hub.`
	cmd.Example = `  cordon hlm fetch hlm5-1b
  cordon hlm fetch distilgpt2 --repo distilbert/distilgpt2 --revision 2290a62682d06624634c1f46a6ad5be0f47f38aa`
	cmd.Flags().StringVar(&remote.Repository, "repo", "", "take the model in the repository `OWNER/NAME`")
	cmd.Flags().StringVar(&remote.Revision, "revision", "", "take the files of this full `COMMIT`")
	return cmd
}

func (c commands) importModel() *cobra.Command {
	var from models.Directory
	cmd := c.changeModels("import [flags] NAME DIR", "Install a copy of the model in a directory", 2, true, models.CheckName,
		func(ctx context.Context, w modelWork, args []string) (_ report, err error) {
			if from.Path, err = filepath.Abs(args[1]); err != nil {
				return nil, err
			}
			files, err := w.Runner.FilesToRead(ctx, "")
			if err != nil {
				return nil, err
			}
			defer files.Close()
			from.Workspace = files.View
			return w.Import(ctx, args[0], from)
		})
	cmd.Long = `Install a release of the catalog, another HLM5 model, or a Hugging Face causal model in safetensors.
Only weights, settings, the tokenizer and licence files are copied. DIR is not changed.`
	cmd.Example = "  cordon hlm import distilgpt2 ~/Downloads/distilgpt2"
	cmd.Flags().StringVar(&from.Weights, "weights", "", "take the checkpoint with this `NAME` in DIR")
	cmd.Flags().StringVar(&from.Tokenizer, "tokenizer", "", "take the tokenizer at `PATH`, from DIR or absolute")
	return cmd
}

func (c commands) remove() *cobra.Command {
	cmd := c.changeModels("remove [flags] NAME", "Delete an installed model", 1, false, models.CheckName,
		func(ctx context.Context, w modelWork, args []string) (report, error) { return w.Remove(ctx, args[0]) })
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if store, err := c.store(); err == nil && len(args) == 0 {
			installed, _ := store.List()
			for _, m := range installed {
				names = append(names, m.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return cmd
}
