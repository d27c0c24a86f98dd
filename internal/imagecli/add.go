package imagecli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"cordon/images"
	"cordon/images/snapshot"
	"cordon/images/transfer"
	"cordon/images/unpack"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/durable"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

func (c commands) snapshot() *cobra.Command {
	var name string
	var use, add bool
	var cmd *cobra.Command
	cmd = c.command("snapshot [flags] [PROGRAM|DIR...]", "Build an image from this machine's programs, offline, and print its digest", 0, -1, func(in call) error {
		if in.store.IsSystem() && (use || add) {
			return cli.Usage(cmd, "--use and --add are about one workspace, so they do not go with --system")
		}
		r := c.Runner(runner.Config{})
		options := snapshot.Options{Recipe: snapshot.Recipe{Programs: in.args}, Name: name, Progress: c.Meter.Update}
		_, w, err := r.Locate()
		if err == nil {
			options.Workspace, options.Dir = w.Root, w.Dir
		} else if use || add || !errors.Is(err, workspace.ErrUnfit) {
			return err
		} else {
			options.Dir = w.Dir
		}
		if add {
			if err := extend(r, &options); err != nil {
				return err
			}
		}
		digest, err := snapshot.Build(in.ctx, in.store, options)
		if err == nil && (use || add) {
			err = c.pin(digest)
		}
		if err != nil {
			return err
		}
		return c.printImages(in, digest)
	})
	cmd.Long = `Build an image from a shell, the core utilities, Git, and each named program with its libraries and
runtime files. Nothing is executed, and no credential or user configuration is copied.`
	cmd.Example = "  cordon image snapshot --add jq\n  cordon image snapshot --name backend --use go make /opt/protobuf"
	cmd.Flags().StringVar(&name, "name", "", "call the image `NAME`")
	cmd.Flags().BoolVar(&use, "use", false, "pin the image for this workspace")
	cmd.Flags().BoolVar(&add, "add", false, "keep the programs of this workspace's image, and pin the result")
	return cmd
}

// extend starts from the workspace's image, or from what its first run would have made.
func extend(r *runner.Runner, options *snapshot.Options) error {
	s, err := r.Setting()
	if err != nil {
		return err
	}
	if s.Policy.ImageFixed() {
		return errors.New("managed policy fixes the image; ask your administrator to add the program")
	}
	if options.Base = s.Policy.Execution.Image; options.Base != "" {
		if options.BaseStore, _, err = s.Images.Find(options.Base); !errors.Is(err, images.ErrNotFound) {
			return err
		}
	}
	detected := snapshot.Detect(options.Workspace, options.Dir)
	options.Base, options.Virtualenv = "", detected.Virtualenv
	options.Programs = slices.Concat(detected.Programs, options.Programs)
	return nil
}

func (c commands) importArchive() *cobra.Command {
	var name string
	cmd := c.command("import [flags] FILE", "Add an OCI layout or archive, a `docker save` archive or a root filesystem tar", 1, 1, func(in call) error {
		added, err := transfer.Import(in.ctx, in.store, in.args[0], name, c.Meter.Update)
		if err != nil {
			return err
		}
		var digests []string
		for _, info := range added {
			digests = append(digests, info.Digest)
		}
		return c.printImages(in, digests...)
	})
	cmd.Example = "  docker save golang:1.26 | cordon image import --name go -"
	cmd.Flags().StringVar(&name, "name", "", "call the image `NAME`")
	return cmd
}

// printImages prints each digest or, as JSON, the first image's description and every digest.
func (c commands) printImages(in call, digests ...string) error {
	if !in.json {
		for _, digest := range digests {
			c.Printf("%s\n", digest)
		}
		return nil
	}
	info, err := in.store.Inspect(digests[0])
	if err != nil {
		return err
	}
	return c.JSON(struct {
		images.Info
		Digests []string `json:"digests"`
	}{info, digests})
}

func (c commands) export() *cobra.Command {
	var output string
	var cmd *cobra.Command
	cmd = c.command("export [flags] IMAGE [FILE]", "Write an image as an OCI archive, which `docker load` also reads", 1, 2, func(in call) error {
		if len(in.args) == 2 && output != "" {
			return cli.Usage(cmd, "name the file once")
		} else if len(in.args) == 2 {
			output = in.args[1]
		}
		var digest string
		var err error
		if in.store, digest, err = in.catalog.Find(in.args[0]); err != nil {
			return err
		}
		if output == "" || output == "-" {
			if in.json || console.IsTerminal(c.Stdout) {
				return cli.Usage(cmd, "name a file for the archive with -o")
			}
			return transfer.Export(in.ctx, in.store, digest, c.Stdout, c.Meter.Update)
		}
		if err := c.exportFile(in, digest, output); err != nil {
			return fmt.Errorf("export to %s: %w", output, durable.Explain(err))
		}
		if in.json {
			return c.JSON(map[string]string{"digest": digest, "file": output})
		}
		return nil
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to `FILE`, not to stdout")
	return cmd
}

// exportFile leaves a file that was there as it is until the archive is whole.
func (c commands) exportFile(in call, digest, name string) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(transfer.Export(in.ctx, in.store, digest, device, c.Meter.Update), device.Close())
	}
	f, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if err := transfer.Export(in.ctx, in.store, digest, f, c.Meter.Update); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

func (c commands) use() *cobra.Command {
	return c.command("use IMAGE", "Pin an image's digest for this workspace", 1, 1, func(in call) error {
		store, digest, err := in.catalog.Find(in.args[0])
		if in.store = store; err == nil {
			err = store.Advise(unpack.Ensure(in.ctx, store, digest, c.Meter.Update))
		}
		if err == nil {
			err = c.pin(digest)
		}
		if err != nil {
			return err
		}
		return c.printImages(in, digest)
	})
}

// pin asks policy as a flag would, so that an image above a ceiling is refused now and not ignored later.
func (c commands) pin(digest string) error {
	s, err := c.Runner(runner.Config{Flags: policy.Flags{Image: digest}}).Setting()
	if err != nil {
		return err
	}
	err = workspace.Update(s.Home, s.Workspace.Root, func(state *workspace.State) error {
		state.Image, state.AutoImage, state.Versions = digest, "", workspace.Versions(s.Workspace.Root)
		return nil
	})
	if err == nil {
		c.Notify("pinned for " + s.Workspace.Root)
	}
	return err
}
