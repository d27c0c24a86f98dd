package runner

import (
	"context"

	"cordon/internal/gitrepo"
	"cordon/internal/protect"
	"cordon/internal/stage"
)

// Hidden lists the paths that read as empty in a step. Whatever reads the workspace on the host
// at the workspace's bidding must keep away from them too.
func (s *Setting) Hidden() ([]string, error) {
	cache := s.Home.WorkspaceCache(s.Workspace.Root)
	layout, err := gitrepo.Discover(s.Workspace.Root, cache)
	if err != nil {
		return nil, err
	}
	options := protect.Options{Policy: s.Policy, Git: layout, CacheDir: cache, ReadOnly: true, MountsOnLinks: true}
	if _, deep := s.Policy.NeedsStage(true); deep {
		rules, err := protect.NewRules(options)
		if err != nil {
			return nil, err
		}
		return stage.Scope{Git: layout, Rules: rules}.Hidden(context.Background())
	}
	plan, err := protect.New(options)
	if err != nil {
		return nil, err
	}
	return plan.Hidden, nil
}
