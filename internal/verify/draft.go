package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rogpeppe/go-internal/diff"

	"cordon/internal/verify/catalog"
	"cordon/internal/verify/tree"
	"cordon/internal/workspace"
	"cordon/policy"
	"cordon/runner"
)

// Draft is a change to the catalog. Edit Text, show the Preview, and Save if a person agrees.
type Draft struct {
	Text  string // at first the file's, or that of an empty catalog
	Files tree.Tree

	setting *runner.Setting
	before  []byte
}

// NewDraft starts from the catalog as policy saw it. It need not exist, or be valid.
func NewDraft(r *runner.Runner) (*Draft, error) {
	s, err := readable(r)
	if err != nil {
		return nil, err
	}
	d := &Draft{Text: catalog.Empty, setting: s}
	if d.before, _ = s.Policy.Project.Verifiers(); len(d.before) > 0 {
		d.Text = string(d.before)
	}
	d.Files, err = Tree(s)
	return d, err
}

// Preview judges the text as a run would, and returns its difference from the file, which is empty if there is none.
func (d *Draft) Preview() (string, error) {
	after, err := catalog.Parse([]byte(d.Text))
	if err != nil {
		return "", err
	}
	var earlier []catalog.Check
	if before, err := catalog.Parse(d.before); err == nil {
		earlier = before.Checks
	}
	for _, c := range after.Checks {
		// A directory that has gone must not keep the user from repairing checks one by one.
		if !slices.ContainsFunc(earlier, func(e catalog.Check) bool { return e.Dir == c.Dir && e.ID == c.ID }) {
			if err := checkDir(d.Files, &c); err != nil {
				return "", err
			}
		}
	}
	return string(diff.Diff(catalog.File, d.before, catalog.File, []byte(d.Text))), nil
}

// Save writes the text, unless something in .cordon/ has changed since the draft began. It grants nothing.
func (d *Draft) Save() error {
	if _, err := d.Preview(); err != nil {
		return err
	}
	s := d.setting
	// The state's lock makes two drafts take turns.
	return workspace.Update(s.Home, s.Workspace.Root, func(*workspace.State) error {
		if now, err := policy.ReadProject(s.Workspace.Root); err != nil {
			return err
		} else if now.Digest != s.Policy.Project.Digest {
			return errors.New("nothing was written, because .cordon/ has changed since the preview; run the command again")
		}
		if err := d.Files.Write(catalog.File, []byte(d.Text)); err != nil {
			return fmt.Errorf("write %s: %w", catalog.File, err)
		}
		return nil
	})
}
