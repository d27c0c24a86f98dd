package recipe

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"cordon/internal/dispatch/contract"
	"cordon/internal/reason"
	"cordon/internal/skills"
	"cordon/internal/tomltext"
	"cordon/policy"
)

const (
	version        = "1"
	maxFile        = 64 << 10
	maxName        = 64
	maxDescription = 512
	maxTimeout     = 24 * time.Hour

	keys = "version, name, description, role, tools, result, max_summary_bytes, model, skills, max_turns, max_tokens, timeout"
)

// The tools that a recipe can name. None dispatches, remembers, decides or asks: those are for the user's own agent.
var (
	readingTools = []string{"read_file", "search", "shell", "git", "verify", "limitation", "evidence", "memory_read", "web_fetch", "web_search"}
	writingTools = []string{"write_file", "edit_file"}
)

// IsName reports whether s can be the id of a recipe or of a task.
func IsName(s string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	return s != "" && len(s) <= maxName && strings.Trim(s, letters+"._-") == "" && strings.Trim(s[:1], letters) == ""
}

// NameRule says what IsName wants.
const NameRule = "up to 64 of a-z, 0-9, '.', '_' and '-', starting with a letter or a digit"

// ParseTimeout reads a worker's time limit.
func ParseTimeout(text string) (time.Duration, error) {
	return tomltext.Duration(text, time.Millisecond, maxTimeout, `"90s" or "20m"`)
}

// Parse reads the recipe in a file, whose name gives its id.
func Parse(file string, data []byte) (Recipe, error) {
	r := Recipe{ID: idOf(file), Source: file, Role: ReadOnly}
	line, err := r.read(data)
	if coded, ok := errors.AsType[*reason.Error](err); ok {
		return Recipe{}, coded.Code.Errorf("%s:%d: %w", file, line, coded.Err)
	} else if err != nil {
		return Recipe{}, Malformed.Errorf("%s:%d: %w", file, line, err)
	}
	return r, nil
}

func (r *Recipe) read(data []byte) (line int, err error) {
	if !IsName(r.ID) {
		return 1, errors.New("the file's name is the recipe's id; rename it to " + NameRule)
	}
	front, body, line, err := split(data)
	if err != nil {
		return line, err
	}
	pairs, line, err := decode(front)
	if err != nil {
		return line, err
	}
	for pair := range slices.Chunk(pairs, 2) { // before the other keys, which may be new
		if found := pair[1].Value; pair[0].Value == "version" && found != version {
			return pair[0].Line, Unsupported.Errorf("the version is %s, and this Cordon reads %s; upgrade Cordon, or correct it", tomltext.Quote(found), version)
		}
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(pairs, 2) {
		key, value := pair[0], pair[1]
		if earlier := lines[key.Value]; earlier > 0 {
			return key.Line, fmt.Errorf("%s is set on line %d already", key.Value, earlier)
		}
		lines[key.Value] = key.Line
		if err := r.set(key.Value, value); err != nil {
			return key.Line, fmt.Errorf("%s: %w", tomltext.Shorten(key.Value), err)
		}
	}
	r.Prompt = strings.TrimSpace(body)
	key, err := r.complete()
	return cmp.Or(lines[key], 1), err
}

// split keeps the front matter on the lines that it has in the file.
func split(data []byte) (front, body string, line int, err error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	if len(data) > maxFile {
		return "", "", 1, fmt.Errorf("the file is larger than the limit of %d KiB; shorten it", maxFile>>10)
	}
	offset, opened := 0, false
	for content := range strings.Lines(text) {
		if line++; !utf8.ValidString(content) || strings.Contains(content, "\x00") {
			return "", "", line, errors.New("the file is not UTF-8 text; save it as UTF-8")
		}
		switch trimmed := strings.TrimRightFunc(content, unicode.IsSpace); {
		case front != "" || trimmed == "":
		case trimmed == "---" && opened:
			front, body = text[:offset], text[offset+len(content):]
		case trimmed == "---":
			opened = true
		case !opened:
			return "", "", line, errors.New("a recipe starts with a line of ---, and then its settings in YAML")
		}
		offset += len(content)
	}
	if front == "" {
		return "", "", 1, errors.New("the settings must stand between two lines of ---")
	}
	return front, body, 0, nil
}

// decode returns the keys and the values, in turns.
func decode(front string) (pairs []*yaml.Node, line int, err error) {
	var doc yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(front))
	if err = decoder.Decode(&doc); err == nil && !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return nil, 1, errors.New("the settings hold more than one YAML document, or a line is indented wrongly")
	} else if err != nil {
		line = 1
		_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &line) // not every error has one
		problem := strings.TrimPrefix(strings.TrimPrefix(err.Error(), "yaml: "), fmt.Sprintf("line %d: ", line))
		return nil, line, fmt.Errorf("invalid YAML: %.200s; indent with spaces, and quote a value that holds ': '", problem)
	}
	top := doc.Content[0]
	if top.Kind != yaml.MappingNode {
		return nil, top.Line, errors.New("the settings must be lines of `key: value`")
	}
	return top.Content, 0, nil
}

func (r *Recipe) set(key string, value *yaml.Node) (err error) {
	if !slices.Contains(strings.Split(keys, ", "), key) {
		return errors.New("there is no such key; a recipe takes " + keys)
	} else if key != "tools" && key != "skills" && (value.Kind != yaml.ScalarNode || value.Tag == "!!null") {
		return errors.New("it needs one plain value")
	}
	var n int64
	switch text := strings.TrimSpace(value.Value); key {
	case "name":
		if text != r.ID {
			return fmt.Errorf("it must be the file's name, %s; change it, or leave it out", r.ID)
		}
	case "description":
		if r.Description = strings.Join(strings.Fields(text), " "); len(r.Description) > maxDescription {
			return fmt.Errorf("it is longer than the limit of %d bytes", maxDescription)
		}
	case "role":
		text, err = tomltext.OneOf(text, string(ReadOnly), string(Writer))
		r.Role = Role(text)
	case "result":
		text, err = tomltext.OneOf(text, string(contract.Scout), string(contract.Plan), string(contract.Mutation), string(contract.QA), string(contract.Review))
		r.Result.Kind = contract.Kind(text)
	case "model":
		r.Model = text
		_, _, err = policy.SplitModel(text)
	case "timeout":
		r.Timeout, err = ParseTimeout(text)
	case "tools":
		r.Tools, err = names(value)
	case "skills":
		r.Skills, err = names(value)
		for _, name := range r.Skills {
			err = cmp.Or(err, skills.CheckName(name))
		}
	case "max_turns":
		r.MaxTurns, err = number(value, 1<<31)
	case "max_tokens":
		r.MaxTokens, err = number(value, 1<<40)
	case "max_summary_bytes":
		n, err = number(value, contract.MaxSummary)
		r.Result.MaxSummary = int(n)
	}
	return err
}

func number(value *yaml.Node, most int64) (n int64, _ error) {
	if value.Tag != "!!int" || value.Decode(&n) != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%s is not a whole number from 1 to %d", tomltext.Quote(value.Value), most)
	}
	return n, nil
}

// names takes a list, or names with commas between them. Its result is never nil.
func names(value *yaml.Node) ([]string, error) {
	all := []string{}
	switch {
	case value.Kind == yaml.SequenceNode:
		for _, item := range value.Content {
			if item.Kind != yaml.ScalarNode {
				return nil, errors.New("each item must be a plain name")
			}
			all = append(all, item.Value)
		}
	case value.Kind == yaml.ScalarNode && value.Tag == "!!str":
		all = strings.FieldsFunc(value.Value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	default:
		return nil, errors.New("it needs a list, such as [a, b]")
	}
	seen := map[string]bool{}
	for _, name := range all {
		if seen[name] {
			return nil, fmt.Errorf("%s is there twice", tomltext.Quote(name))
		}
		seen[name] = true
	}
	return all, nil
}

// complete fills in the defaults, and checks the keys against each other. It returns the one at fault.
func (r *Recipe) complete() (key string, _ error) {
	allowed, usual := readingTools, []string{"read_file", "search", "shell", "git", "verify"}
	if r.Role == Writer {
		allowed, usual = slices.Concat(allowed, writingTools), slices.Concat(usual, writingTools, []string{"limitation"})
		r.Result.Kind = cmp.Or(r.Result.Kind, contract.Mutation)
	}
	if r.Tools == nil {
		r.Tools = usual
	}
	for _, tool := range r.Tools {
		if !slices.Contains(allowed, tool) {
			return "tools", ToolForbidden.Errorf("a %s recipe cannot have the tool %s; choose from: %s", r.Role, tomltext.Quote(tool), strings.Join(allowed, ", "))
		}
	}
	switch mutation := r.Result.Kind == contract.Mutation; {
	case r.Description == "":
		return "description", errors.New("description is missing; say in one line what the recipe is for")
	case r.Result.Kind == "":
		return "result", errors.New("result is missing; choose scout-report, plan, qa-report or review, or set `role: writer`")
	case mutation != (r.Role == Writer):
		return "result", errors.New("result: every writer hands back a mutation-report, and nobody else does; change the role or the result")
	case r.Result.MaxSummary != 0 && !mutation:
		return "max_summary_bytes", errors.New("max_summary_bytes is only for a mutation-report; remove it")
	case r.Prompt == "":
		return "", errors.New("there are no instructions; write them below the second ---")
	}
	return "", nil
}
