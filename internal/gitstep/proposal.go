package gitstep

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

// proposal is the data that a step's private directory holds beyond what it was given.
type proposal struct {
	*repo
	after     tree
	refs      refs              // all of them, as the step left them
	moved     []string          // the refs to publish
	files     map[string][]byte // logs and state to publish; nil removes one
	entries   []gitindex.Entry  // as the host should see them
	reindexed bool
	unset     map[string]bool // tracking keys to remove
	set       []gitconfig.Entry
	dropped   []string
}

func (s *Step) propose(r *repo) (*proposal, error) {
	after, others, err := readTree(r.private, r.Own)
	if err != nil {
		return nil, err
	}
	p := &proposal{repo: r, after: after, refs: after.refs(r.Own), files: map[string][]byte{}, unset: map[string]bool{}}
	if head := p.refs[r.Own+"HEAD"]; head == "" {
		return nil, errors.New("the step removed HEAD")
	}
	for _, name := range changed(r.Refs, p.refs) {
		if publishable(strings.TrimPrefix(name, r.Own), p.refs[name], r.HashSize) {
			p.moved = append(p.moved, name)
		} else {
			p.dropped = append(p.dropped, name)
		}
	}
	for _, name := range others {
		if name != "config" && !strings.HasSuffix(name, ".sample") && !oneOf(name, "gc.pid gc.log branches/ TAG_EDITMSG NOTES_EDITMSG BISECT_RUN") {
			p.dropped = append(p.dropped, name)
		}
	}
	p.proposeFiles()
	p.proposeConfig()
	p.proposeModules(s)
	return p, p.proposeIndex(gitindex.Owner{uint32(s.user.UID), uint32(s.user.GID)})
}

func (p *proposal) proposeFiles() {
	names := maps.Clone(p.given)
	maps.Copy(names, p.after)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		before, existed := p.given[name]
		now, exists := p.after[name]
		if existed == exists && bytes.Equal(before.data, now.data) {
			continue
		}
		switch kindOf(name, p.Own) {
		case logFile:
			if ref := strings.TrimPrefix(strings.TrimPrefix(name, p.Own), "logs/"); publishable(ref, "", p.HashSize) {
				p.files[name] = now.data
			}
		case stateFile:
			var removed string
			if p.files[name] = nil; exists {
				p.files[name], removed = defuse(name, now.data, p.HashSize)
			}
			if removed != "" {
				p.dropped = append(p.dropped, removed)
			}
		case context:
			if name != "info/refs" {
				p.dropped = append(p.dropped, name)
			}
		case foreign, refFile, indexFile:
		}
	}
}

func (p *proposal) proposeConfig() {
	byKey := func(data []byte) (map[string][]gitconfig.Entry, error) {
		entries, err := gitconfig.Parse(data)
		keys := map[string][]gitconfig.Entry{}
		for _, e := range entries {
			keys[e.Key()] = append(keys[e.Key()], e)
		}
		return keys, err
	}
	root, err := os.OpenRoot(p.private)
	var data []byte
	if err == nil {
		data, err = rootfile.Read(root, "config", gitconfig.MaxSize)
		_ = root.Close()
	}
	before, _ := byKey(p.given["config"].data)
	now, parseErr := byKey(data)
	if err != nil || parseErr != nil {
		p.dropped = append(p.dropped, "config")
		return
	}
	keys := maps.Clone(before)
	maps.Copy(keys, now)
	other := func(e gitconfig.Entry) bool { return !gitconfig.Tracking(e) }
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		switch {
		case slices.Equal(before[key], now[key]):
		case slices.ContainsFunc(keys[key], other):
			p.dropped = append(p.dropped, "the setting "+key)
		default:
			p.unset[key], p.set = true, append(p.set, now[key]...)
		}
	}
}

// proposeModules reports the Git directories of submodules that the step added.
func (p *proposal) proposeModules(s *Step) {
	root, err := os.OpenRoot(p.private)
	if err != nil {
		return
	}
	defer root.Close()
	entries, _ := fs.ReadDir(root.FS(), p.Own+"modules")
	for _, entry := range entries {
		name := p.Own + "modules/" + entry.Name()
		if !slices.ContainsFunc(s.repos, func(r *repo) bool { return linkpath.Within(p.Common+"/"+name, r.Common) }) {
			p.dropped = append(p.dropped, name+"/")
		}
	}
}

// tips returns the objects that publishing would make reachable, and what else may name one.
func (p *proposal) tips() (required, mentioned []string) {
	for _, name := range p.moved {
		if isID(p.refs[name], p.HashSize) {
			required = append(required, p.refs[name])
		}
	}
	for name, data := range p.files {
		if kindOf(name, p.Own) == logFile || oneOf(strings.TrimPrefix(name, p.Own), pseudoRefs) {
			required = append(required, logged(data, p.HashSize)...)
		}
		if kindOf(name, p.Own) == stateFile {
			mentioned = append(mentioned, mentions(name, data, p.HashSize)...)
		}
	}
	return required, mentioned
}
