package imagecli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/imagebuild"
	"cordon/internal/linkpath"
	"cordon/runner"
)

func (c commands) build() *cobra.Command {
	var o imagebuild.Options
	var buildArgs []string
	var use bool
	var cmd *cobra.Command
	cmd = c.command("build [flags] [DIR]", "Build a Dockerfile with Docker or Podman, outside the sandbox, and print its digest", 0, 1, func(in call) error {
		if in.store.IsSystem() && use {
			return cli.Usage(cmd, "--use is about one workspace, so it does not go with --system")
		}
		o.Args = map[string]*string{}
		for _, arg := range buildArgs {
			key, value, ok := strings.Cut(arg, "=")
			if !ok || key == "" {
				return cli.Usage(cmd, "--build-arg takes KEY=VALUE")
			}
			o.Args[key] = &value
		}
		cwd, err := os.Getwd()
		if err != nil {
			return err
		}
		if o.Dir = cwd; len(in.args) == 1 {
			o.Dir = from(cwd, in.args[0])
		}
		o.File = from(cwd, cmp.Or(o.File, o.Dir+"/Dockerfile"))
		o.Store, o.Progress, o.Output, o.Notify = in.store, c.Meter.Update, c.Meter.Println, c.Notify
		digest, err := c.recordBuild(in, o, use)
		if err == nil && use {
			err = c.pin(digest)
		}
		if err != nil {
			return err
		}
		return c.printImages(in, digest)
	})
	cmd.Long = `Build the Dockerfile in DIR, or in the current directory, and add the result to the store.
Its commands run in Docker or Podman as root and with a network, so read it first.
Files that are hidden from steps are left out. A restricted network mode refuses every build.`
	cmd.Example = "  cordon image build --use\n  cordon image build -f ci/Dockerfile --target test --name ci ."
	cmd.Flags().StringVarP(&o.File, "file", "f", "", "build `FILE`, not DIR/Dockerfile")
	cmd.Flags().StringVar(&o.Name, "name", "", "call the image `NAME`")
	cmd.Flags().BoolVar(&use, "use", false, "pin the image for this workspace")
	cmd.Flags().StringArrayVar(&buildArgs, "build-arg", nil, "give an ARG a value, as `KEY=VALUE`")
	cmd.Flags().StringVar(&o.Target, "target", "", "build the stage `NAME`, not the last")
	return cmd
}

// from makes path absolute without cleaning it, since ".." may follow a link.
func from(cwd, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return cwd + "/" + path
}

func (c commands) recordBuild(in call, o imagebuild.Options, use bool) (digest string, err error) {
	r := c.Runner(runner.Config{})
	defer r.Close()
	setting := r.SettingAnywhere
	if use { // fail before the build, not after it
		setting = r.Setting
	}
	s, err := setting()
	if err != nil {
		return "", err
	}
	o.Policy = s.Policy
	err = r.Record(in.ctx, s, runner.HostOperation{Kind: "build", Args: c.Args, Refusal: imagebuild.Permit(s.Policy)}, func() (_ string, err error) {
		if err = c.guard(&o.Source, s); err == nil {
			digest, err = imagebuild.Image(in.ctx, o)
		}
		return digest, err
	})
	return digest, err
}

// guard gives source the rules of the current workspace and, if its directory lies elsewhere, of the one there.
func (c commands) guard(source *imagebuild.Source, here *runner.Setting) error {
	var settings []*runner.Setting
	if here.Workspace.Root != "" {
		settings = append(settings, here)
	}
	inside, err := linkpath.Enters(here.Workspace.Root, source.Dir)
	if err != nil {
		return err
	}
	if inside == "" {
		there, err := c.Runner(runner.Config{Dir: source.Dir}).Setting()
		if err != nil {
			return err
		}
		settings = append(settings, there)
	}
	for _, s := range settings {
		hidden, err := s.Hidden()
		if err != nil {
			return err
		}
		if notice := s.ProjectNotice(); notice != "" {
			c.Notify(notice)
		}
		source.Workspaces, source.Hidden = append(source.Workspaces, s.Workspace.Root), append(source.Hidden, hidden...)
	}
	return nil
}
