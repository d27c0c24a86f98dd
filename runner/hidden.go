package runner

import (
	"cordon/internal/gitrepo"
	"cordon/internal/protect"
)

// Hidden lists the paths that read as empty in a step. Whatever reads the workspace on the host
// at the workspace's bidding must keep away from them too.
func (s *Setting) Hidden() ([]string, error) {
	cache := s.Home.WorkspaceCache(s.Workspace.Root)
	layout, err := gitrepo.Discover(s.Workspace.Root, cache)
	if err != nil {
		return nil, err
	}
	plan, err := protect.New(protect.Options{Policy: s.Policy, Git: layout, CacheDir: cache, ReadOnly: true, MountsOnLinks: true})
	if err != nil {
		return nil, err
	}
	return plan.Hidden, nil
}
