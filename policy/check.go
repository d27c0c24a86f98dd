package policy

import (
	"fmt"
	"os"
)

// Check reads one file as a file of the given layer, and returns the policy that it gives by itself.
// The file may lie anywhere, since nothing is run under it.
func Check(kind, file string) (*Policy, error) {
	if kind != LayerManaged && kind != LayerUser && kind != LayerProject {
		return nil, fmt.Errorf("no file belongs to the layer %s; choose managed, user or project", quote(kind))
	}
	data, err := readRegular(os.OpenFile, file)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; name a policy file that you can read", file, withoutPath(err))
	}
	l, err := parseLayer(kind, file, data)
	if err != nil {
		return nil, err
	}
	// What a project may set merges as the user's own would.
	m := merger{policy: new(Policy), user: l, flags: new(layer)}
	if kind == LayerManaged {
		m.managed, m.user = []*layer{l}, nil
	}
	if err := m.merge(); err != nil {
		return nil, err
	}
	return m.policy, nil
}
