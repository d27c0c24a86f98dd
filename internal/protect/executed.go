package protect

import (
	"os"

	"cordon/internal/hold"
	"cordon/policy"
	"cordon/sandbox"
)

func (p *Plan) protectExecuted() error {
	for _, name := range policy.ProtectedPaths() {
		if err := p.executed(p.root+"/"+name, sandbox.ToolFile); err != nil {
			return err
		}
	}
	for _, path := range p.Git.Executed {
		if err := p.executed(path, sandbox.AnyFile); err != nil {
			return err
		}
	}
	for _, path := range p.Own {
		if err := p.sealAll(path, sandbox.AnyFile, &p.Executed); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) executed(path string, kind sandbox.AreaKind) error {
	if p.Tracked == nil {
		return p.sealAll(path, kind, &p.Executed)
	}
	places, err := p.follow(path)
	for _, place := range places {
		p.Executed = append(p.Executed, place)
		area := sandbox.Area{Path: p.relative(place), Kind: kind, Files: map[string]sandbox.File{}}
		if err := p.loosen(place, &area); err != nil {
			return err
		}
		p.watch(area)
	}
	return err
}

// loosen records the tracked files at and below place in area, and seals the rest.
func (p *Plan) loosen(place string, area *sandbox.Area) error {
	info, err := os.Lstat(place)
	if err != nil || p.sealed(place, true) || !p.Tracked(place) {
		if err == nil || p.relative(place) == area.Path {
			return p.seal(place, area.Kind)
		}
		return nil // it went while the directory was being read
	}
	if !info.IsDir() {
		return p.record(place, area)
	}
	entries, err := os.ReadDir(place)
	for _, entry := range entries {
		if err := p.loosen(place+"/"+entry.Name(), area); err != nil {
			return err
		}
	}
	return err
}

func (p *Plan) record(place string, area *sandbox.Area) error {
	root, err := os.OpenRoot(p.root)
	if err != nil {
		return err
	}
	defer root.Close()
	file, err := hold.Read(root, p.relative(place))
	if err != nil {
		return p.seal(place, area.Kind) // what could not be put back must not change
	}
	area.Files[p.relative(place)] = file
	return nil
}
