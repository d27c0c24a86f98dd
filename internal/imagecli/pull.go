package imagecli

import (
	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/egress"
	"cordon/internal/pull"
	"cordon/internal/release"
	"cordon/policy"
	"cordon/runner"
)

func (c commands) pull() *cobra.Command {
	var name string
	var use bool
	var cmd *cobra.Command
	cmd = c.command("pull [flags] REF", "Add an image from a registry, and print its digest", 1, 1, func(in call) error {
		if in.store.IsSystem() && use {
			return cli.Usage(cmd, "--use is about one workspace, so it does not go with --system")
		}
		r := c.Runner(runner.Config{})
		defer r.Close()
		setting := r.SettingAnywhere
		if use { // fail before the download, not after it
			setting = r.Setting
		}
		s, err := setting()
		if err != nil {
			return err
		}
		transport, err := egress.New(egress.Options{
			Policy: s.Policy, Reload: func() (*policy.Policy, error) { return r.Reload(s) }, UserAgent: "cordon/" + release.Version,
		})
		if err != nil {
			return err
		}
		defer transport.Close()
		var digest string
		err = r.Record(in.ctx, s, runner.HostOperation{Kind: "pull", Args: in.args}, func() (_ string, err error) {
			digest, err = pull.Image(in.ctx, pull.Options{
				Reference: in.args[0], Name: name, Workspace: s.Workspace.Root,
				Transport: transport, Store: in.store, Progress: c.Meter.Update, Notify: c.Notify,
			})
			if err != nil {
				return "", err
			}
			return digest, nil
		})
		if err == nil && use {
			err = c.pin(digest)
		}
		if err != nil {
			return err
		}
		return c.printImages(in, digest)
	})
	cmd.Long = `Add an image from a registry, within the network policy and with Docker's credentials.
A tag is resolved once. Steps use the digest, and never pull.`
	cmd.Example = "  cordon image pull --use registry.example.com/team/runner:1.4"
	cmd.Flags().StringVar(&name, "name", "", "call the image `NAME`")
	cmd.Flags().BoolVar(&use, "use", false, "pin the image for this workspace")
	return cmd
}
