package gitstep

import (
	"crypto/sha1"
	"crypto/sha256"
	"path"
	"slices"
	"strings"

	"cordon/internal/detached"
	"cordon/internal/gitindex"
	"cordon/internal/locktx"
)

// Tolerate lets the transaction that undoes a publication pass over what Git has only rewritten since.
func Tolerate(r locktx.Reversible) (locktx.Reversible, error) {
	ops := slices.Clone(r.Ops)
	unpack := map[string]map[string]bool{} // by Git directory, the refs to remove that are packed now
	for i := range ops {
		op, published := &ops[i], r.Back[i].Data
		now, _, err := op.Current()
		if err != nil || locktx.VersionOf(now) == op.Expect {
			continue
		}
		switch base := path.Base(op.Path); {
		case strings.HasPrefix(op.Path, "refs/"):
			packed, _, _ := locktx.Op{Dir: op.Dir, Path: "packed-refs"}.Current() // without it the ref counts as changed
			value := tree{"packed-refs": {data: packed}}.refs("")[op.Path]
			if now != nil || locktx.VersionOf([]byte(value+"\n")) != op.Expect {
				return r, detached.Conflict(op.Path + " has moved")
			}
			if op.Expect = (locktx.Version{}); op.Action == locktx.Remove {
				if unpack[op.Dir] == nil {
					unpack[op.Dir] = map[string]bool{}
				}
				unpack[op.Dir][op.Path] = true
			}
		case oneOf(base, hostsIsAsGood) || base == "packed-refs" && op.Action == locktx.Keep:
			op.Action, op.Data, op.Expect = locktx.Keep, nil, locktx.VersionOf(now)
		case base == "index" && sameIndex(now, published):
			op.Expect = locktx.VersionOf(now)
		}
	}
	for i, op := range ops {
		if op.Path == "packed-refs" && op.Action == locktx.Keep && unpack[op.Dir] != nil {
			packed, _, err := op.Current()
			if err != nil {
				return r, err
			}
			ops[i].Action, ops[i].Data = locktx.Write, withoutPacked(packed, unpack[op.Dir])
		}
	}
	return locktx.Reverse(ops)
}

func sameIndex(a, b []byte) bool {
	return slices.ContainsFunc([]int{sha1.Size, sha256.Size}, func(size int) bool {
		x, errA := gitindex.Parse(a, size)
		y, errB := gitindex.Parse(b, size)
		return errA == nil && errB == nil && gitindex.Equal(x, y)
	})
}
