package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"cordon/internal/tomltext"
)

// Keys are those of a check, in the order in which they are written.
var Keys = []string{"id", "description", "command", "kind", "cwd", "timeout", "tags", "reference", "tolerance", "budget", "baseline"}

// itemError is a fault in one item of a list.
type itemError struct {
	error
	index int
}

func (c *Check) read(name string, raw any) (err error) {
	switch name {
	case "id":
		c.ID, err = readText(raw, MaxID, checkID)
	case "description":
		if s, ok := raw.(string); ok {
			raw = strings.TrimSpace(s)
		}
		c.Description, err = readText(raw, maxDescription, checkLine)
	case "command":
		c.Command, err = readCommand(raw)
	case "kind":
		c.Kind, err = tomltext.OneOf(raw, Command, NumericCompare, PerfBudget)
	case "cwd":
		c.Dir, err = readPath(raw)
	case "timeout":
		c.Timeout, err = tomltext.Duration(raw, time.Millisecond, MaxTimeout, `"90s" or "2m"`)
	case "tags":
		c.Tags, err = readTags(raw)
	case "reference":
		c.Reference, err = readPath(raw)
	case "tolerance":
		err = c.readTolerance(raw)
	case "budget":
		if line := budgetLine(raw); line != "" {
			return tomltext.WrongType(raw, line)
		}
		c.Budget, err = tomltext.Duration(raw, time.Microsecond, MaxTimeout, `"2s" or "500ms", and any headroom as tolerance = { relative = 0.25 }`)
	case "baseline":
		if c.Baseline, err = readPath(raw); err == nil && path.Ext(c.Baseline) != ".json" {
			err = fmt.Errorf(`%s does not end in .json; name a file such as ".cordon/baselines/NAME.json"`, tomltext.Quote(c.Baseline))
		}
	}
	return err
}

func readText(raw any, limit int, check func(string) error) (string, error) {
	s, ok := raw.(string)
	switch {
	case !ok:
		return "", tomltext.WrongType(raw, "a string in quotes")
	case len(s) > limit:
		return "", fmt.Errorf("%d bytes is longer than the limit of %d; shorten it", len(s), limit)
	case strings.Contains(s, "\x00"):
		return "", fmt.Errorf("%s holds a zero byte; remove it", tomltext.Quote(s))
	}
	return s, check(s)
}

func readList(raw any, example string, most, itemSize int, check func(string) error) ([]string, error) {
	items, ok := raw.([]any)
	if !ok {
		return nil, tomltext.WrongType(raw, "a list of strings in brackets, such as "+example)
	} else if len(items) > most {
		return nil, fmt.Errorf("%d items is more than the limit of %d; shorten the list", len(items), most)
	}
	list := make([]string, len(items))
	for i, item := range items {
		var err error
		if list[i], err = readText(item, itemSize, check); err != nil {
			return nil, itemError{err, i}
		}
	}
	return list, nil
}

func checkID(id string) error {
	const first = "abcdefghijklmnopqrstuvwxyz0123456789"
	if id == reservedID {
		return fmt.Errorf("%q is reserved; choose another, such as %q", id, id+"-test")
	} else if id == "" || !strings.Contains(first, id[:1]) || strings.Trim(id, first+"._:-") != "" {
		return fmt.Errorf("%s is not an id; start with a lower-case letter or a digit, and go on with those and . _ : -", tomltext.Quote(id))
	}
	return nil
}

func checkLine(s string) error {
	if strings.ContainsAny(s, "\n\r\v\f\u0085\u2028\u2029") {
		return errors.New("it has more than one line; write it on one")
	}
	return nil
}

func readTags(raw any) ([]string, error) {
	seen := map[string]bool{}
	return readList(raw, `["go", "test"]`, maxTags, maxTag, func(tag string) error {
		unfit := func(r rune) bool { return unicode.ToLower(r) != r || !unicode.IsPrint(r) || r == ' ' || r == ',' }
		if tag == "" || strings.ContainsFunc(tag, unfit) {
			return fmt.Errorf("%s is not a tag; write one word in lower case, without commas", tomltext.Quote(tag))
		} else if seen[tag] {
			return fmt.Errorf("%q is there twice; remove one", tag)
		}
		seen[tag] = true
		return nil
	})
}

func readCommand(raw any) ([]string, error) {
	const example = `["go", "test", "./..."]`
	args, err := readList(raw, example+"; no shell reads it", maxArgs, maxArg, checkWord)
	if err != nil {
		return nil, err
	} else if len(args) == 0 || strings.TrimSpace(args[0]) == "" {
		return nil, errors.New("it names no program; write a list such as " + example)
	}
	if word := strings.Fields(args[0])[0]; word != args[0] && (!strings.Contains(word, "/") || isShell(word)) {
		return nil, fmt.Errorf("%s is not a program's name; write each word as its own string, such as %s", tomltext.Quote(args[0]), example)
	}
	if name, _, assigns := strings.Cut(args[0], "="); assigns && !strings.Contains(name, "/") {
		return nil, fmt.Errorf(`%s is not a program; to set a variable, write ["env", %[1]s, ...]`, tomltext.Quote(args[0]))
	}
	if name := program(args); isShell(name) {
		return nil, fmt.Errorf(`%s is a shell; put the commands in an executable script, and name that, such as ["./scripts/check.sh"]`, tomltext.Quote(name))
	}
	return args, nil
}

// checkWord refuses a shell's operator, which the program would get as an argument, and might ignore. find needs ";".
func checkWord(word string) error {
	if slices.Contains([]string{"&&", "||", "|", ">", ">>", "<", "2>&1"}, word) {
		return fmt.Errorf(`%q is for a shell, and none reads the command; make each command a check, or put the line in an executable script and name that, such as ["./scripts/check.sh"]`, word)
	}
	return nil
}

// program looks past env and busybox. The rule against shells keeps a catalog readable; the sandbox is what confines it.
func program(args []string) string {
	for i := 0; i < len(args); i++ {
		switch word, name := args[i], path.Base(args[i]); {
		case name == "env" || name == "busybox":
		case i > 0 && slices.Contains([]string{"-u", "--unset", "-C", "--chdir"}, word):
			i++
		case i > 0 && (strings.HasPrefix(word, "-") || strings.Contains(word, "=")):
		default:
			first, _, _ := strings.Cut(word, " ")
			return first
		}
	}
	return ""
}

func isShell(program string) bool {
	name := strings.TrimSuffix(strings.ToLower(program[strings.LastIndexAny(program, `/\`)+1:]), ".exe")
	return slices.Contains(strings.Fields("sh ash bash rbash dash zsh ksh mksh csh tcsh fish nu pwsh powershell cmd"), name)
}

func readPath(raw any) (string, error) {
	s, err := readText(raw, maxPath, func(s string) error {
		switch clean := path.Clean(s); {
		case s == "":
			return errors.New("it is empty; write a path from the top of the workspace, or remove the key")
		case path.IsAbs(s) || strings.HasPrefix(s, "~/"):
			return fmt.Errorf("%s is not relative; write it from the top of the workspace", tomltext.Quote(s))
		case clean == ".." || strings.HasPrefix(clean, "../"):
			return fmt.Errorf("%s leaves the workspace; write it from the top of the workspace", tomltext.Quote(s))
		case strings.Contains(s, `\`) || strings.ContainsFunc(s, unicode.IsControl):
			return fmt.Errorf(`%s holds a backslash or control character; separate directories with "/"`, tomltext.Quote(s))
		}
		return nil
	})
	return path.Clean(s), err
}

func number(raw any) (float64, bool) {
	if whole, ok := raw.(int64); ok {
		return float64(whole), true
	}
	n, ok := raw.(float64)
	return n, ok
}

func (c *Check) readTolerance(raw any) error {
	table, ok := raw.(map[string]any)
	if !ok {
		return tomltext.WrongType(raw, toleranceLine(c.Kind, raw))
	} else if len(table) == 0 {
		return errors.New("it names no bound; write one, as in { relative = 1e-6 }")
	}
	bounds := map[string]**float64{"relative": &c.Tolerance.Relative, "absolute": &c.Tolerance.Absolute, "ulp": &c.Tolerance.ULP}
	for _, name := range byLine(table, nil) {
		field := "tolerance." + name
		line := cmp.Or(c.lines[field], c.lines["tolerance"], c.lines[""])
		n, ok := number(table[name])
		switch {
		case bounds[name] == nil:
			return &Error{line, "tolerance", unknownKey(name, []string{"relative", "absolute", "ulp"})}
		case !ok:
			return &Error{line, field, tomltext.WrongType(table[name], "a number, without quotes")}
		case n < 0 || math.IsNaN(n) || math.IsInf(n, 0):
			return &Error{line, field, fmt.Errorf("%v is no bound; write a finite number, zero or more", n)}
		case name == "ulp" && (n != math.Trunc(n) || n >= 1<<53):
			return &Error{line, field, fmt.Errorf("%v is no count of steps between floats; write a whole number below 2^53", n)}
		}
		*bounds[name] = &n
	}
	return nil
}
