package runner

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"cordon/images"
	"cordon/internal/gitrepo"
	"cordon/policy"
	"cordon/sandbox"
	"cordon/sandbox/host"
)

// Where a job finds its files.
const (
	JobInputs = "/run/cordon/in"
	JobOutput = "/run/cordon/out"
)

// Job makes a step one of Cordon's own computations. It gets nothing that another step can write:
// no workspace, cache, dependency or variable of the user's. It starts in its empty home.
type Job struct {
	Kind   string            // of its record
	Inputs map[string]string // canonical host paths, each read-only at JobInputs/NAME
	Files  map[string][]byte // likewise, from memory
	Output string            // a canonical host directory, writable at JobOutput, or ""
}

// ErrNoImage means that nothing names an image for jobs.
var ErrNoImage = errors.New("no image is chosen")

// ForJobs returns a Runner whose image is the one that the flags name, else the one with this name,
// else the workspace's. It makes none. It shares r's journal.
func (r *Runner) ForJobs(name string) (*Runner, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	} else if r.config.Flags.Image != "" {
		return r, nil
	}
	digest, err := s.Images.Resolve(name)
	switch allowed := s.Policy.Execution.AllowedImages; {
	case err != nil && !errors.Is(err, images.ErrNotFound):
		return nil, err
	case err == nil && (len(allowed) == 0 || slices.Contains(allowed, digest)):
		named := *r
		named.config.Flags.Image = digest
		return named.Renew()
	case s.onHost(): // there a job is refused, on the record
	case s.needsSnapshot():
		return nil, ErrNoImage
	case err == nil:
		r.config.Notify(fmt.Sprintf("policy does not allow the image %q, so the workspace's is used", name))
	}
	return r, nil
}

// needsSnapshot reports whether the workspace's next step would make an image.
func (s *Setting) needsSnapshot() bool {
	_, err := s.Images.Resolve(s.Policy.Execution.Image)
	return err != nil && s.Policy.Setting("execution.image").Layer == policy.LayerDefault
}

// refusal says why j, which may be nil, does not run.
func (j *Job) refusal(p *policy.Policy) error {
	if j != nil && p.Execution.Engine == host.Name {
		return fmt.Errorf("every %s step runs in the sandbox, and host mode has none; choose a container engine with --engine", j.Kind)
	}
	return nil
}

func (b *Box) jobMounts() []sandbox.Mount {
	mounts := baseMounts(b.image.RootFS, b.Offer, b.limits().MemoryBytes, &gitrepo.Layout{})
	for _, name := range slices.Sorted(maps.Keys(b.job.Inputs)) {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: b.job.Inputs[name], Target: JobInputs + "/" + name, ReadOnly: true})
	}
	for _, name := range slices.Sorted(maps.Keys(b.job.Files)) {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Content, Data: b.job.Files[name], Target: JobInputs + "/" + name, ReadOnly: true})
	}
	if b.job.Output != "" {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: b.job.Output, Target: JobOutput})
	}
	return mounts
}

func (b *Box) jobEnvironment(step Step) []string {
	v := imageEnvironment(b.image)
	v.set(slices.Concat(account, step.Env))
	return v.list()
}
