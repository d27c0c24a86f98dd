package runner

import "cordon/policy"

// Reload reads the policy of s again, as a new Runner would find it. This Runner's steps keep the first one.
func (r *Runner) Reload(s *Setting) (*policy.Policy, error) {
	now, err := r.load(s.Home, s.Workspace)
	if err != nil {
		return nil, err
	}
	return now.Policy, nil
}
