package gitstep

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/hold"
	"cordon/internal/locktx"
	"cordon/internal/protect"
)

// Concerns returns the objection, if any, to a step's own version of an absolute path, or to its removal.
type Concerns func(path string, edit protect.Edit) *protect.Objection

// Pending is a step's work once it has been examined. Its paths are from the top of the workspace.
type Pending struct {
	Dropped     []string      // what is never published
	Own         []string      // guarded paths of which the index or a commit holds a version of the step's own
	Unexplained []hold.Change // the changes to the work tree that are not a checkout

	host      Host
	proposals []*proposal
}

// Examine checks a staged step's work, and stores its objects. changes are the stage's to files of concern.
func (s *Step) Examine(host Host, concerns Concerns, changes []hold.Change) (*Pending, error) {
	return s.examineAll(host, Guarded{concerns: concerns}, changes)
}

func (s *Step) examineAll(host Host, guarded Guarded, changes []hold.Change) (*Pending, error) {
	pending := &Pending{host: host}
	rest := slices.Clone(changes)
	for _, r := range slices.Backward(s.repos) { // a submodule claims its paths before its parent
		var mine []hold.Change
		rest = slices.DeleteFunc(rest, func(c hold.Change) bool {
			var ok bool
			if c.Path, ok = r.relative(s.root + "/" + c.Path); ok {
				mine = append(mine, c)
			}
			return ok
		})
		p, paths, left, err := s.examine(r, host, guarded, mine)
		if err != nil {
			return pending, fmt.Errorf("check the step's work in %s: %w", r.WorkTree, err)
		}
		pending.Dropped = append(pending.Dropped, s.dropped(p)...)
		for _, name := range paths {
			pending.Own = append(pending.Own, s.prefix(r)+name)
		}
		for _, c := range left {
			c.Path = s.prefix(r) + c.Path
			pending.Unexplained = append(pending.Unexplained, c)
		}
		pending.proposals = append(pending.proposals, p)
	}
	return pending, nil
}

// prefix is the path of the repository's work tree in the workspace, with a final slash, or "".
func (s *Step) prefix(r *repo) string { return (r.WorkTree + "/")[len(s.root)+1:] }

func (s *Step) dropped(p *proposal) (names []string) {
	for _, name := range p.dropped {
		names = append(names, strings.TrimSuffix(name+" in "+s.prefix(p.repo), " in "))
	}
	return names
}

// Operations returns the writes that publish the work. A detached.Conflict says what the host has changed too.
func (p *Pending) Operations() (all []locktx.Op, err error) {
	for _, proposal := range p.proposals {
		ops, err := proposal.operations()
		if err != nil {
			return nil, err
		}
		all = append(all, ops...)
	}
	return all, nil
}

// Rescue keeps the commits under refs of Cordon's own, and returns those.
func (p *Pending) Rescue() (refs []string, err error) {
	for _, proposal := range p.proposals {
		names, rescueErr := proposal.rescue(p.host, proposal.after)
		refs, err = append(refs, names...), errors.Join(err, rescueErr)
	}
	return refs, err
}
