package skills

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"
)

// The first three are the Agent Skills specification's, in characters.
const (
	maxName          = 64
	maxDescription   = 1024
	maxCompatibility = 500
	maxHeader        = 16 << 10
)

// Header is what Cordon takes from the front matter of a SKILL.md. Other products add fields, so unknown ones are passed over.
type Header struct {
	Name          string  `json:"name" yaml:"name"`
	Description   string  `json:"description" yaml:"description"`
	License       string  `json:"license,omitempty" yaml:"license"`
	Compatibility string  `json:"compatibility,omitempty" yaml:"compatibility"`
	Triggers      phrases `json:"triggers,omitempty" yaml:"triggers"`
	// AllowedTools is only shown to the user.
	AllowedTools phrases `json:"allowed_tools_ignored,omitempty" yaml:"allowed-tools"`
	// Manual makes every mode ask before a model loads the skill.
	Manual bool `json:"manual,omitempty" yaml:"disable-model-invocation"`
}

// phrases are a list, or one text with commas.
type phrases []string

func (p *phrases) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return node.Decode((*[]string)(p))
	}
	for phrase := range strings.SplitSeq(node.Value, ",") {
		if phrase = strings.TrimSpace(phrase); phrase != "" {
			*p = append(*p, phrase)
		}
	}
	return nil
}

// CheckName says why no skill can have this name. One that passes is safe as a file name.
func CheckName(name string) error {
	foreign := func(r rune) bool {
		return r != '-' && !unicode.IsDigit(r) && (!unicode.IsLetter(r) || unicode.ToLower(r) != r)
	}
	if strings.Contains("-"+name+"-", "--") || utf8.RuneCountInString(name) > maxName || strings.ContainsFunc(name, foreign) {
		return BadName.Errorf("%.80q is no name for a skill; use up to %d lower-case letters and digits, with single hyphens between them", name, maxName)
	}
	return nil
}

// parse reads the SKILL.md at where, in a directory called dirName.
func parse(main File, where, dirName string) (Header, error) {
	text, err := main.Text()
	if err != nil {
		return Header{}, Malformed.Errorf("%s: %w", where, err)
	}
	text = strings.TrimSpace(text)
	end, closed := 0, false
	for line := range strings.Lines(text) {
		fence := strings.TrimRight(line, " \t\n") == "---"
		if closed = fence && end > 0; closed || !fence && end == 0 {
			break
		}
		end += len(line)
	}
	if !closed {
		return Header{}, Malformed.Errorf("%s has no front matter; start it with name and description, between two lines of ---", where)
	} else if end > maxHeader {
		return Header{}, TooLarge.Errorf("the front matter of %s is larger than %d KiB; move some into the text below", where, maxHeader>>10)
	}
	var front struct {
		Header   `yaml:",inline"`
		Metadata struct{ Triggers phrases }
	}
	if err := yaml.Unmarshal([]byte(text[:end]), &front); err != nil {
		advice := "mend the front matter, and quote any value that holds a colon"
		if strings.Contains(text[:end], "\u00a0") {
			advice = "replace the no-break spaces in the front matter with plain ones"
		}
		return Header{}, Malformed.Errorf("%s: %w; %s", where, err, advice)
	}
	h := front.Header
	h.Name, h.Description = norm.NFC.String(strings.TrimSpace(h.Name)), strings.Join(strings.Fields(h.Description), " ")
	h.Triggers = append(h.Triggers, front.Metadata.Triggers...)
	switch {
	case h.Name == "" || h.Description == "":
		return Header{}, Malformed.Errorf("%s lacks a name or a description; give both in its front matter", where)
	case h.Name != norm.NFC.String(dirName):
		return Header{}, BadName.Errorf("%s has the name %.80q, and its directory %q; make them the same", where, h.Name, dirName)
	case utf8.RuneCountInString(h.Description) > maxDescription || utf8.RuneCountInString(h.Compatibility) > maxCompatibility:
		return Header{}, TooLarge.Errorf("%s: description may have %d characters, and compatibility %d; shorten it", where, maxDescription, maxCompatibility)
	}
	return h, CheckName(h.Name)
}
