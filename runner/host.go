package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"cordon/internal/gitconfig"
	"cordon/internal/gitrepo"
	"cordon/internal/journal"
	"cordon/policy"
)

// checkHost refuses what only mounts can enforce. Policy has judged host mode itself.
func checkHost(p *policy.Policy, step Step) error {
	switch {
	case step.ReadOnly:
		return errors.New("on the host nothing can make the workspace read-only; leave --read-only out, or use a container")
	case p.Setting("execution.image").Layer == policy.LayerFlag:
		return errors.New("the host runs no image; leave --image out, or use a container")
	case step.Stage != "":
		return errors.New("on the host nothing can show a stage at the workspace's path; leave --stage out, or use a container")
	case len(p.Paths.Hidden)+len(p.Paths.ReadOnly)+len(p.Paths.NoWrite)+len(p.Paths.NoDelete) > 0:
		return errors.New("on the host nothing can enforce paths.hidden or the other path rules, which `cordon policy show` lists; remove them, or use a container")
	}
	return nil
}

// makeHostHome makes a temporary home, which a later step removes if this one is cut off.
func (b *Box) makeHostHome() error {
	if b.own != nil {
		return nil
	}
	b.runner.config.Notify("host mode is no sandbox: this step has your files, your network and your rights")
	layout, err := gitrepo.Discover(b.Workspace.Root, b.Home.WorkspaceCache(b.Workspace.Root))
	if err != nil {
		return err
	}
	if b.own, err = newScratch(b.Home, journal.NewID(time.Now())); err != nil {
		return err
	}
	home := b.hostEnvironment()["HOME"]
	if err := errors.Join(os.Mkdir(home, 0o700), os.WriteFile(home+"/.gitconfig", gitconfig.Encode(layout.Identity), 0o600)); err != nil {
		return fmt.Errorf("make the step's home: %w", err)
	}
	return nil
}

func (b *Box) hostEnvironment() variables {
	v := variables{"HOME": filepath.Join(b.own.dir, "home")}
	for _, name := range []string{"PATH", "LANG", "LC_ALL", "USER", "LOGNAME", "TMPDIR"} {
		if value, set := os.LookupEnv(name); set {
			v[name] = value
		}
	}
	return v
}
