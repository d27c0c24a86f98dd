package doccapture

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"cordon/internal/provider"
	"cordon/internal/tools/files"
)

const (
	maxRemarks     = 20 // unresolved items, and qualifications
	maxRemarkRunes = 4000
)

// Finding is a model's claim. Only its citations are checked, and not whether they bear it out.
type Finding struct {
	Claim     string     `json:"claim"`
	Status    string     `json:"status"` // "observed" or "unknown"
	Citations []Citation `json:"citations"`
}

// Citation is a quotation from a file, or from an excerpt of the conversation such as "user:1".
type Citation struct {
	Source string `json:"source"`
	Start  int    `json:"start_line"`
	End    int    `json:"end_line"`
	Quote  string `json:"quote"`
}

// Page is one that the proposal changes or creates.
type Page struct {
	Path     string `json:"path"`
	Created  bool   `json:"created"`
	Findings []int  `json:"findings"`
	Written  bool   `json:"written"`

	before, after string
}

type proposal struct {
	Findings []Finding `json:"findings"`
	Edits    []struct {
		Path         string                       `json:"path"`
		Replacements []struct{ Old, New *string } `json:"replacements"`
		Findings     []int                        `json:"findings"`
	} `json:"edits"`
	Creates []struct {
		Path     string `json:"path"`
		Content  string `json:"content"`
		Findings []int  `json:"findings"`
	} `json:"creates"`
	Unresolved     []string `json:"unresolved"`
	Qualifications []string `json:"qualifications"`
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

// accept checks the whole answer, and takes none of it unless all holds.
func (c *capture) accept(answer string) error {
	p, err := c.parse(answer)
	if err != nil {
		return err
	}
	for i, f := range p.Findings {
		if err := c.checkFinding(f); err != nil {
			return codeCitation.Errorf("finding %d: %w", i, err)
		}
	}
	pages, err := c.pages(p)
	if err != nil {
		return err
	}
	for i, page := range pages {
		if len(page.Findings) == 0 || slices.Min(page.Findings) < 0 || slices.Max(page.Findings) >= len(p.Findings) {
			return codeCitation.Errorf("%s does not name the findings that it rests on", page.Path)
		} else if slices.ContainsFunc(pages[:i], func(other Page) bool { return strings.EqualFold(other.Path, page.Path) }) {
			return codeMalformed.Errorf("%s is named twice", page.Path)
		} else if int64(len(page.after)) > c.limits.MaxContextBytes {
			return codeBudget.Errorf("%s: %w", page.Path, errTooLarge)
		} else if err := checkText(page.after, c.screen); err != nil {
			return codeContent.Errorf("the new text of %s: %w", page.Path, err)
		}
	}
	r := c.result
	r.Pages = slices.DeleteFunc(pages, func(page Page) bool { return page.before == page.after })
	r.Findings, r.Unresolved, r.Qualifications = p.Findings, p.Unresolved, p.Qualifications
	return nil
}

// parse lets a fence or a sentence stand around the object, as models often put them.
func (c *capture) parse(answer string) (p proposal, _ error) {
	start, end := strings.Index(answer, "{"), strings.LastIndex(answer, "}")
	if int64(len(answer)) > c.limits.MaxResultBytes {
		return p, codeBudget.Errorf("it has %d bytes, and docs.max_result_bytes is %d", len(answer), c.limits.MaxResultBytes)
	} else if c.screen.Check(answer).Withheld {
		return p, codeContent.Errorf("it has text that Shield withholds")
	} else if start < 0 || end < start {
		return p, codeMalformed.Errorf("it is not a JSON object")
	}
	decoder := json.NewDecoder(strings.NewReader(answer[start : end+1]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return p, codeMalformed.Errorf("%.300w", err)
	} else if decoder.InputOffset() != int64(end+1-start) {
		return p, codeMalformed.Errorf("it is more than one JSON object")
	} else if n := len(p.Edits) + len(p.Creates); int64(n) > c.limits.MaxEdits {
		return p, codeBudget.Errorf("it has %d pages, and docs.max_edits is %d", n, c.limits.MaxEdits)
	}
	for _, remarks := range [][]string{p.Unresolved, p.Qualifications} {
		if len(remarks) > maxRemarks || slices.ContainsFunc(remarks, func(s string) bool { return blank(s) || len([]rune(s)) > maxRemarkRunes }) {
			return p, codeMalformed.Errorf("unresolved and qualifications each take up to %d texts of 1 to %d characters", maxRemarks, maxRemarkRunes)
		}
	}
	return p, nil
}

func (c *capture) checkFinding(f Finding) error {
	if blank(f.Claim) || len(f.Citations) == 0 || !among("observed unknown", f.Status) {
		return errors.New("it needs a claim, a citation, and the status observed or unknown")
	}
	for _, cited := range f.Citations {
		s, has := c.sources[cited.Source]
		switch lines := s.lines(); {
		case !has:
			return fmt.Errorf("it cites %.200q, which the model was not shown", cited.Source)
		case cited.Start < 1 || cited.End < cited.Start || cited.End > len(lines):
			return fmt.Errorf("%s has no lines %d to %d", s.name, cited.Start, cited.End)
		case blank(cited.Quote) || !strings.Contains(strings.Join(lines[cited.Start-1:cited.End], "\n")+"\n", withLF(cited.Quote)):
			return fmt.Errorf("its quotation is not in lines %d to %d of %s", cited.Start, cited.End, s.name)
		case s.role == provider.Assistant && f.Status != "unknown":
			return errors.New("it takes a model's own words for an observation")
		}
	}
	return nil
}

// pages works out each page's new text, from the snapshots.
func (c *capture) pages(p proposal) (pages []Page, err error) {
	for _, edit := range p.Edits {
		s, has := c.sources[edit.Path]
		if !has || !c.scope.isPage(edit.Path) {
			return nil, codeDestination.Errorf("%.200q is not a page that the model was shown and may edit", edit.Path)
		}
		text := s.text
		for _, r := range edit.Replacements {
			if r.Old == nil || r.New == nil {
				return nil, codeMalformed.Errorf("a replacement in %s lacks old or new", edit.Path)
			} else if text, err = files.Replace(text, *r.Old, *r.New); err != nil {
				why, _, _ := strings.Cut(err.Error(), ";") // the rest is advice for edit_file's caller
				return nil, codeReplacement.Errorf("%s: %s", edit.Path, strings.ReplaceAll(why, "_string", " text"))
			}
		}
		pages = append(pages, Page{Path: edit.Path, Findings: edit.Findings, before: s.text, after: text})
	}
	for _, page := range p.Creates {
		dir, name := path.Split(page.Path)
		if !slices.Contains(c.scope.homes, strings.TrimSuffix(dir, "/")) || !newPageName().MatchString(name) || checkName(page.Path, false) != nil {
			return nil, codeDestination.Errorf("%.200q is not a place for a new page", page.Path)
		} else if blank(page.Content) {
			return nil, codeMalformed.Errorf("%s would be empty", page.Path)
		}
		pages = append(pages, Page{Path: page.Path, Created: true, Findings: page.Findings, after: page.Content})
	}
	return pages, nil
}
