package fileview

import (
	"slices"

	"cordon/internal/ignore"
)

// Ignores reports whether Git's patterns cover a file at this path, which need not exist.
func (v *View) Ignores(name string) (bool, error) {
	r, err := v.locate(name)
	if err != nil {
		return false, err
	}
	defer r.close()
	var patterns *ignore.Patterns
	for i := 1; i < len(r.hops); i++ {
		if r.hops[i-1].dir != nil {
			patterns = (&route{View: v, hops: slices.Clone(r.hops[:i])}).patterns(patterns)
		}
		if patterns.Cover(r.hops[i].Path, i < len(r.hops)-1) {
			return true, nil
		}
	}
	return false, nil
}
