package sandbox

import (
	"errors"
	"fmt"
	"path"
)

// Validate refuses a Spec that would leave something unbounded, privileged or ambiguous.
func (s Spec) Validate(offer Offer) error {
	if s.User != offer.User {
		return fmt.Errorf("this engine runs a box as %d:%d, not as %d:%d", offer.User.UID, offer.User.GID, s.User.UID, s.User.GID)
	}
	if err := s.Limits.Validate(); err != nil {
		return err
	}
	for _, m := range s.Binds() {
		if !cleanPath(m.Source) {
			return fmt.Errorf("mount source %q is not a clean absolute path", m.Source)
		}
	}
	for _, m := range s.Mounts {
		if !cleanPath(m.Target) {
			return fmt.Errorf("mount target %q is not a clean absolute path", m.Target)
		}
		if m.Kind == Scratch && m.Size <= 0 {
			return fmt.Errorf("scratch directory %s needs a size", m.Target)
		}
	}
	return nil
}

// Validate refuses limits that leave something unbounded.
func (l Limits) Validate() error {
	if l.MemoryBytes <= 0 || !(l.CPUs > 0) || l.Pids <= 0 {
		return errors.New("a box needs limits on memory, CPUs and processes")
	}
	return nil
}

// Binds lists every host path that the box sees: the image, and then each Bind in order.
func (s Spec) Binds() []Mount {
	binds := []Mount{{Kind: Bind, Source: s.RootFS, Target: "/", ReadOnly: true}}
	for _, m := range s.Mounts {
		if m.Kind == Bind {
			binds = append(binds, m)
		}
	}
	return binds
}

func cleanPath(p string) bool { return p != "/" && path.IsAbs(p) && path.Clean(p) == p }
