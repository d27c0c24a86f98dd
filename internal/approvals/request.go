package approvals

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/linkpath"
	"cordon/internal/termtext"
	"cordon/internal/tomltext"
	"cordon/internal/workspace"
)

const (
	maxValue = 1024 // bytes
	maxScope = 1000 // paths
)

// Request is exactly what is approved, intended or reported.
type Request struct {
	Operation  string            `json:"operation"`
	Descriptor map[string]string `json:"descriptor"`
	Scope      []string          `json:"scope"` // sorted paths from the top of the workspace
}

// Fields lists an operation's descriptor, or nothing if there is no such operation. The first few name its target.
// The destination is never among those: one place has many spellings, and another spelling must not get past a hold.
func Fields(operation string) (names []string, target int) {
	switch operation {
	case "push":
		return []string{"ref", "old_oid", "new_oid", "destination"}, 1
	case "merge":
		return []string{"ref", "old_oid", "source_oid", "method", "destination"}, 1
	case "deploy":
		return []string{"service", "project", "environment", "artifact_id", "destination"}, 3
	case "publish":
		return []string{"service", "namespace", "name", "version", "artifact_hash", "destination"}, 4
	}
	return nil, 0
}

// Parse reads an operation and its FIELD=VALUE words, with paths from w.Dir. With no path, the scope is nil.
func Parse(w workspace.Workspace, operation string, words, paths []string) (q Request, err error) {
	if len(paths) > maxScope {
		return Request{}, ErrInvalid.Errorf("the scope has more than %d paths; name their directories", maxScope)
	}
	// Before any message can quote one.
	if err := screen("an argument", strings.Join(slices.Concat([]string{operation}, words, paths), "\n")); err != nil {
		return Request{}, err
	}
	names, _ := Fields(operation)
	if names == nil {
		return Request{}, ErrInvalid.Errorf("%s is no operation; choose push, merge, deploy or publish", tomltext.Quote(operation))
	}
	q = Request{Operation: operation, Descriptor: map[string]string{}}
	for _, word := range words {
		name, value, paired := strings.Cut(word, "=")
		if !paired || !slices.Contains(names, name) {
			return Request{}, ErrInvalid.Errorf("%s is no FIELD=VALUE of a %s, whose fields are %s", tomltext.Quote(name), operation, strings.Join(names, ", "))
		} else if _, twice := q.Descriptor[name]; twice {
			return Request{}, ErrInvalid.Errorf("%s is given twice; give it once", name)
		}
		q.Descriptor[name] = strings.TrimSpace(value)
	}
	for _, name := range names {
		if err := checkField(name, q.Descriptor[name]); err != nil {
			return Request{}, err
		}
	}
	if q.Scope, err = parseScope(w, paths); err != nil {
		return Request{}, err
	}
	return q, nil
}

func checkField(name, value string) error {
	hex := func(s string, lengths ...int) bool {
		return slices.Contains(lengths, len(s)) && strings.Trim(s, "0123456789abcdef") == ""
	}
	digest, prefixed := strings.CutPrefix(value, "sha256:")
	switch {
	case value == "":
		return ErrInvalid.Errorf("%s is missing; add %[1]s=VALUE", name)
	case len(value) > maxValue || termtext.Line(value) != value:
		return ErrInvalid.Errorf("%s must be one line of at most %d bytes, with no invisible character", name, maxValue)
	case name == "destination" && strings.ContainsAny(value, "?#"):
		return ErrSecret.Errorf("destination has a query or a fragment, which may hold a secret; leave that part out")
	case name == "ref" && (!strings.HasPrefix(value, "refs/") || strings.ContainsAny(value, " ~^:?*[\\") || filepath.Clean(value) != value):
		return ErrInvalid.Errorf("ref must be one full name, such as refs/heads/main")
	case strings.HasSuffix(name, "_oid") && !hex(value, 40, 64):
		return ErrInvalid.Errorf("%s must be 40 or 64 hexadecimal digits in lower case, as `git rev-parse` prints them", name)
	case name == "artifact_hash" && (!prefixed || !hex(digest, 64)):
		return ErrInvalid.Errorf("artifact_hash must be sha256: and 64 hexadecimal digits in lower case")
	case name == "method" && !slices.Contains([]string{"merge", "squash", "rebase", "fast-forward"}, value):
		return ErrInvalid.Errorf("method must be merge, squash, rebase or fast-forward")
	}
	return nil
}

func parseScope(w workspace.Workspace, paths []string) (scope []string, _ error) {
	for _, given := range paths {
		path := given
		if !filepath.IsAbs(path) {
			path = w.Dir + "/" + path
		}
		path, _, err := linkpath.Resolve(path)
		if err == nil {
			path, err = filepath.Rel(w.Root, path)
		}
		if given == "" || err != nil || !filepath.IsLocal(path) || strings.ToValidUTF8(path, "") != path {
			return nil, ErrInvalid.Errorf("the scope %s is no path in the workspace %s", tomltext.Quote(given), w.Root)
		}
		scope = append(scope, path)
	}
	slices.Sort(scope)
	return slices.Compact(scope), nil
}

// orScope fills in a scope that was left out.
func (q Request) orScope(scope ...string) Request {
	if q.Scope == nil {
		q.Scope = scope
	}
	return q
}

// Words spells q out as on a command line, in one order, so that equal requests have equal words.
func (q Request) Words() []string {
	words := []string{q.Operation}
	names, _ := Fields(q.Operation)
	for _, name := range names {
		words = append(words, name+"="+termtext.Word(q.Descriptor[name]))
	}
	for _, path := range q.Scope {
		words = append(words, "--scope="+termtext.Word(path))
	}
	return words
}

func (q Request) String() string { return strings.Join(q.Words(), " ") }

// Target is what the operation changes.
func (q Request) Target() string {
	names, count := Fields(q.Operation)
	for i, name := range names {
		names[i] = q.Descriptor[name]
	}
	return strings.Join(names[:count], " ")
}

func (q Request) sameTarget(other Request) bool { return strings.EqualFold(q.Target(), other.Target()) }

// differences names the parts in which two requests differ.
func (q Request) differences(other Request) (names []string) {
	if q.Operation != other.Operation {
		return []string{"operation"}
	}
	for _, name := range slices.Sorted(maps.Keys(other.Descriptor)) {
		if q.Descriptor[name] != other.Descriptor[name] {
			names = append(names, name)
		}
	}
	if !slices.Equal(q.Scope, other.Scope) {
		names = append(names, "scope")
	}
	return names
}
