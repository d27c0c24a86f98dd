package gitstep

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cordon/internal/detached"
	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/locktx"
	"cordon/internal/wire"
)

// hostsIsAsGood lists the files whose newer version on the host is no conflict.
const hostsIsAsGood = "FETCH_HEAD ORIG_HEAD COMMIT_EDITMSG"

// conflict means that the host changed something that the step changed too.
func conflict(name string) error {
	return detached.Conflict(name + " changed outside the step meanwhile")
}

// transaction collects the writes to one real Git directory.
type transaction struct {
	*proposal
	now tree // the real directory as it is now
	ops map[string]locktx.Op
}

// operations turns the proposal into writes, if the host has left alone everything that they touch.
func (p *proposal) operations() ([]locktx.Op, error) {
	now, _, err := readTree(p.Common, p.Own)
	if err != nil {
		return nil, err
	}
	t := transaction{p, now, map[string]locktx.Op{}}
	for _, add := range []func() error{t.addRefs, t.addIndex, t.addFiles, t.addConfig} {
		if err := add(); err != nil {
			return nil, err
		}
	}
	var ops []locktx.Op
	for _, name := range slices.Sorted(maps.Keys(t.ops)) {
		ops = append(ops, t.ops[name])
	}
	return ops, nil
}

// put writes data to name, or removes it for nil.
func (t *transaction) put(name string, data []byte) {
	op := locktx.Op{Dir: t.Common, Path: name, Expect: locktx.VersionOf(t.now[name].data), Action: locktx.Write, Data: data}
	if data == nil {
		op.Action = locktx.Remove
	}
	t.ops[name] = op
}

// keep makes the transaction depend on name.
func (t *transaction) keep(name string) {
	if _, ok := t.ops[name]; !ok {
		t.ops[name] = locktx.Op{Dir: t.Common, Path: name, Expect: locktx.VersionOf(t.now[name].data)}
	}
}

func (t *transaction) addIndex() error {
	name := t.Own + "index"
	if !t.reindexed {
		return nil
	}
	// An editor refreshes the index whenever files change. Only different content is a conflict.
	if !bytes.Equal(t.now[name].data, t.base[name].data) {
		if entries, err := gitindex.Parse(t.now[name].data, t.HashSize); err != nil || !gitindex.Equal(entries, t.index) {
			if gitindex.Equal(t.entries, t.index) {
				return nil
			}
			return conflict("the index")
		}
	}
	t.put(name, gitindex.Encode(t.entries, t.HashSize))
	op := t.ops[name]
	op.Time = t.after[name].modTime.UnixNano()
	t.ops[name] = op
	return nil
}

func (t *transaction) addRefs() error {
	current, depends := t.now.refs(t.Own), slices.Clone(t.moved)
	// An index and a commit only make sense on the branch that the step saw.
	head, _ := t.Refs.follow(t.Own + "HEAD")
	if !gitindex.Equal(t.entries, t.index) || slices.ContainsFunc(head, func(name string) bool { return slices.Contains(t.moved, name) }) {
		newHead, _ := t.refs.follow(t.Own + "HEAD")
		depends = slices.Concat(depends, head, newHead)
	}
	for _, name := range depends {
		if current[name] != t.Refs[name] {
			return conflict(name)
		}
		if publishable(strings.TrimPrefix(name, t.Own), "", t.HashSize) {
			t.keep(name)
			t.keep("packed-refs")
		}
	}
	removed := map[string]bool{}
	for _, name := range t.moved {
		if value := t.refs[name]; value != "" {
			t.put(name, []byte(value+"\n"))
		} else {
			t.put(name, nil)
			removed[name] = true
		}
	}
	if packed := t.now["packed-refs"].data; len(removed) > 0 && packed != nil {
		t.put("packed-refs", withoutPacked(packed, removed))
	}
	return nil
}

func (t *transaction) addFiles() error {
	for name, data := range t.files {
		before, now := t.base[name].data, t.now[name].data
		added, appended := bytes.CutPrefix(data, before)
		switch {
		case locktx.VersionOf(now) == locktx.VersionOf(before):
			t.put(name, data)
		case kindOf(name, t.Own) == logFile && appended && data != nil:
			t.put(name, slices.Concat(now, added))
		case !oneOf(strings.TrimPrefix(name, t.Own), hostsIsAsGood):
			return conflict(name)
		}
	}
	return nil
}

func (t *transaction) addConfig() error {
	if len(t.unset) == 0 {
		return nil
	}
	data, err := t.readReal("config", gitconfig.MaxSize)
	if err != nil {
		return err
	}
	t.now["config"] = file{data: data}
	if data, err = gitconfig.Replace(data, t.unset, t.set); err == nil {
		t.put("config", append([]byte{}, data...))
	}
	return err
}

func commit(init string, ops []locktx.Op) error {
	if len(ops) == 0 {
		return nil
	}
	input, err := locktx.Encode(ops)
	if err == nil {
		err = detached.Run(init, wire.RoleCommit, input)
	}
	if err != nil {
		return fmt.Errorf("write to the Git directory: %w", err)
	}
	return nil
}
