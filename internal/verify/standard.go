package verify

import (
	"bytes"
	"cmp"
	"fmt"

	"cordon/internal/rootfile"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/numeric"
	"cordon/internal/verify/tree"
)

// maxStandards bounds what one run holds. It holds bytes, which are smaller than the numbers in them.
const maxStandards = 256 << 20

// standard is the reference or baseline that a check is judged against, as it was before any check ran.
type standard struct {
	data   []byte // valid, unless err is set
	digest string
	err    error
	flaw   error // why no output can match a reference that is valid
}

// readStandards returns one for each check, which is empty if the check has no such file.
func readStandards(t tree.Tree, checks []catalog.Check) []standard {
	standards, read, total := make([]standard, len(checks)), map[string]standard{}, 0
	for i, c := range checks {
		name := cmp.Or(c.Reference, c.Baseline)
		if name == "" {
			continue
		}
		s, seen := read[name]
		if !seen {
			if s.data, s.err = t.Read(name, numeric.MaxSize); total+len(s.data) > maxStandards {
				s.data, s.err = nil, fmt.Errorf("the selected checks' files exceed the limit of %d MiB together", maxStandards>>20)
			} else if s.err == nil {
				s.digest = catalog.Digest(s.data)
			}
			read[name], total = s, total+len(s.data)
		}
		field, fix := "reference", `save the expected numbers there as JSON, such as {"mean": 1.5, "grid": [1, 2]}`
		if c.Baseline != "" {
			field, fix = "baseline", "record one with `cordon verifiers baseline "+c.ID+"`"
		}
		switch {
		case s.err != nil && !rootfile.Absent(s.err):
			fix = "name another file"
		case s.err != nil:
		case c.Baseline != "":
			_, s.err = parseBaseline(s.data)
			fix = "correct it, or remove it and " + fix
		default:
			var reference *numeric.Set
			if reference, s.err = numeric.ParseReference(s.data); s.err == nil {
				s.flaw = reference.Flaw()
			}
		}
		if s.err != nil {
			s.err = c.Fault(field, fmt.Errorf("%s: %w; %s", tomltext.Quote(name), s.err, fix))
		}
		standards[i] = s
	}
	return standards
}

// changedStandards lists the files that are no longer as they were read.
func changedStandards(t tree.Tree, checks []catalog.Check, standards []standard) (changed []string) {
	seen := map[string]bool{}
	for i, c := range checks {
		if name := cmp.Or(c.Reference, c.Baseline); name != "" && !seen[name] {
			seen[name] = true
			if now, err := t.Read(name, numeric.MaxSize); standards[i].err == nil && (err != nil || !bytes.Equal(now, standards[i].data)) ||
				rootfile.Absent(standards[i].err) && err == nil {
				changed = append(changed, name)
			}
		}
	}
	return changed
}
