package gitstep

import (
	"maps"
	"slices"
	"strings"
)

const (
	symbolic = "ref: "
	// rescued holds commits that were not published. They do not count as the repository's own history.
	rescued = "refs/cordon/"
)

// refs maps the path of each ref's file, whether loose or packed, to an object or a symbolic target.
type refs map[string]string

func (t tree) refs(own string) refs {
	all := refs{}
	for line := range strings.Lines(string(t["packed-refs"].data)) {
		if id, name, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " "); ok && id != "#" && strings.HasPrefix(name, "refs/") {
			all[name] = id
		}
	}
	for name, f := range t {
		if name != "packed-refs" && kindOf(name, own) == refFile {
			all[name] = strings.TrimSpace(string(f.data))
		}
	}
	return all
}

// changed lists, in order, the refs that differ between a and b.
func changed(a, b refs) []string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return a[name] == b[name] })
}

// follow returns the refs from name to the one that holds an object, and that object if there is one.
func (r refs) follow(name string) (chain []string, id string) {
	for range 5 {
		chain = append(chain, name)
		target, ok := strings.CutPrefix(r[name], symbolic)
		if !ok {
			return chain, r[name]
		}
		name = target
	}
	return chain, ""
}

// publishable reports whether the host may get this ref with this value; "" deletes it.
func publishable(name, value string, hashSize int) bool {
	target, isSymbolic := strings.CutPrefix(value, symbolic)
	return (name == "HEAD" || ordinaryRef(name)) && (value == "" || isID(value, hashSize) || isSymbolic && ordinaryRef(target))
}

// ordinaryRef applies Git's rules for names. A replacement ref would change what other commits mean.
func ordinaryRef(name string) bool {
	if !strings.HasPrefix(name, "refs/") || strings.HasPrefix(name+"/", rescued) || strings.HasPrefix(name, "refs/replace/") ||
		strings.ContainsAny(name, " ~^:?*[\\\x7f") || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' }) ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") || strings.HasSuffix(name, ".") {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock")
	})
}

func isID(s string, hashSize int) bool {
	return len(s) == 2*hashSize && strings.Trim(s, "0123456789abcdef") == "" && strings.Trim(s, "0") != ""
}

// logged returns the objects that the lines of a reflog, or of a file such as MERGE_HEAD, begin with.
func logged(data []byte, hashSize int) (ids []string) {
	for line := range strings.Lines(string(data)) {
		// Git reads either case, and a hash need not be followed by a space.
		line = strings.ToLower(line)
		for start := 0; start <= 2*hashSize+1 && start+2*hashSize <= len(line); start += 2*hashSize + 1 {
			if id := line[start : start+2*hashSize]; isID(id, hashSize) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// history returns the objects through which the repository already reaches its commits.
func (t tree) history(own string, hashSize int) []string {
	var ids []string
	for name, value := range t.refs(own) {
		if !strings.HasPrefix(name, rescued) && isID(value, hashSize) {
			ids = append(ids, value)
		}
	}
	for name, f := range t {
		if kindOf(name, own) == logFile && !strings.HasPrefix(name, "logs/"+rescued) || oneOf(strings.TrimPrefix(name, own), pseudoRefs) {
			ids = append(ids, logged(f.data, hashSize)...)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// withoutPacked removes refs, and the peeled line that follows each, from a packed-refs file.
func withoutPacked(packed []byte, remove map[string]bool) []byte {
	kept, removing := []byte{}, false
	for line := range strings.Lines(string(packed)) {
		if !strings.HasPrefix(line, "^") {
			_, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
			removing = remove[name]
		}
		if !removing {
			kept = append(kept, line...)
		}
	}
	return kept
}
