package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"cordon/images"
	"cordon/internal/home"
	"cordon/policy"
)

// ManagedPolicy is the policy of the managed layer alone, which no mistake of the user's can keep from loading.
func ManagedPolicy() (*policy.Policy, error) {
	return policy.Load(policy.Sources{ManagedDir: ManagedDir, ManagedFile: os.Getenv("CORDON_POLICY")})
}

// Images returns the user's images and the system store's, without a workspace.
func (r *Runner) Images() (images.Catalog, error) {
	h, err := r.home()
	if err != nil {
		return images.Catalog{}, err
	}
	p, err := ManagedPolicy()
	if err != nil {
		return images.Catalog{}, err
	}
	return images.OpenCatalog(h.Images(), p.Execution.SystemImages)
}

// catalog opens the stores for a workspace. A step of root's could write even the system store.
func catalog(h home.Home, p *policy.Policy, root string) (images.Catalog, error) {
	c, err := images.OpenCatalog(h.Images(), p.Execution.SystemImages)
	if err == nil && root != "" && c.Overlaps(root) {
		err = fmt.Errorf("a step in %s could change the system image store, %s; change to a project's directory, or name it with --workspace", root, c.System.Dir())
	}
	return c, err
}

// CheckPolicy says why p would refuse every step that may write, or returns nil.
func (r *Runner) CheckPolicy(p *policy.Policy) error {
	return enforceable(p, Step{Args: []string{"true"}})
}

// prune deletes a batch of expired records while the step's command runs.
func (op *operation) prune(s *Setting) {
	retention := s.Policy.Journal.Retention
	if retention == 0 {
		return
	}
	op.pruning.Go(func() {
		ctx := context.WithoutCancel(op.control.ctx)
		j, err := op.openJournal(ctx)
		if err == nil {
			_, err = j.Prune(ctx, time.Now().Add(-retention), func(id string) bool { return alive(filepath.Join(s.Home.Steps(), id)) })
		}
		if err != nil {
			op.config.Notify("expired records stay for now: " + err.Error())
		}
	})
}
