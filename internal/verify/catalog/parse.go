package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cordon/internal/tomltext"
)

// document is a file that is valid TOML, and has its checks in a list of tables.
type document struct {
	text    string
	top     map[string]any
	lines   map[string]int // of each key at the top
	entries []entry
}

// entry is one check as it was written.
type entry struct {
	values map[string]any
	marks  []tomltext.Mark // its header first, unless it is an inline table
	line   int
}

// Parse checks a whole file. Its error is an *Error.
func Parse(data []byte) (*Catalog, error) {
	d, err := decode(string(data))
	if err != nil {
		return nil, err
	}
	if len(d.entries) > MaxChecks {
		return nil, &Error{d.entries[MaxChecks].line, "checks", fmt.Errorf("more than the limit of %d checks; merge or remove some", MaxChecks)}
	}
	c, first := &Catalog{Digest: Digest(data)}, map[string]int{}
	for _, e := range d.entries {
		check, err := e.parse()
		if err != nil {
			return nil, err
		}
		if line, taken := first[check.ID]; taken {
			return nil, check.Fault("id", fmt.Errorf("%q is already the id of the check on line %d; choose another", check.ID, line))
		}
		c.Checks, first[check.ID] = append(c.Checks, check), check.lines["id"]
	}
	return c, nil
}

func decode(text string) (*document, error) {
	if len(text) > maxSize {
		return nil, &Error{Line: 1, Err: fmt.Errorf("larger than the limit of %d KiB; move long commands into scripts", maxSize>>10)}
	}
	top, marks, line, err := tomltext.Decode(text)
	if err != nil {
		fault := &Error{Line: line, Err: err}
		if syntax, ok := errors.AsType[*tomltext.SyntaxError](err); ok {
			fault.Field = syntax.Key
		}
		return nil, fault
	}
	d := &document{text: text, top: top, lines: map[string]int{}}
	for _, m := range marks {
		line, seen := d.lines[m.Key[0]]
		if !seen {
			d.lines[m.Key[0]] = m.Line
		} else if len(m.Key) == 1 && !m.Header {
			return nil, repeated(m, line)
		}
	}
	if err := d.checkTop(); err != nil {
		return nil, err
	}
	return d, d.split(marks)
}

// repeated is for what the decoder lets through: after a.b = 1, it drops a = 2.
func repeated(m tomltext.Mark, first int) error {
	return &Error{m.Line, m.Key[len(m.Key)-1:].String(), fmt.Errorf("already set on line %d; keep one of the two", first)}
}

func (d *document) checkTop() error {
	// A newer file is likely to have unknown keys too, but its version is the cause.
	raw, versioned := d.top["version"]
	if err := tomltext.Version(raw, version); versioned && err != nil {
		return &Error{d.lines["version"], "version", err}
	}
	for _, name := range byLine(d.top, d.lines) {
		if slices.Contains(Keys, name) {
			return &Error{d.lines[name], name, errors.New("this is a key of a check; write it under a [[checks]] header")}
		} else if name != "version" && name != "checks" {
			return &Error{Line: d.lines[name], Err: unknownKey(name, []string{"version", "checks"})}
		}
	}
	if !versioned {
		return &Error{1, "version", errors.New("missing; write version = 1 above the first check")}
	}
	return nil
}

// split gives each check its values and its marks.
func (d *document) split(marks []tomltext.Mark) error {
	malformed := func(raw any) error {
		return &Error{d.lines["checks"], "checks", tomltext.WrongType(raw, "each check under its own [[checks]] header, with double brackets")}
	}
	switch raw := d.top["checks"].(type) {
	case nil:
	case []map[string]any:
		for _, table := range raw {
			d.entries = append(d.entries, entry{values: table})
		}
	case []any:
		for _, item := range raw {
			table, ok := item.(map[string]any)
			if !ok {
				return malformed(item)
			}
			d.entries = append(d.entries, entry{values: table})
		}
	default:
		return malformed(raw)
	}
	headers := 0
	for _, m := range marks {
		if m.Key[0] != "checks" || len(m.Key) == 1 && !m.Header {
			continue
		} else if len(m.Key) == 1 {
			headers++
		}
		n := cmp.Or(headers, m.Element)
		if n < 1 || n > len(d.entries) {
			return malformed(map[string]any{})
		}
		e := &d.entries[n-1]
		e.marks, e.line = append(e.marks, m), cmp.Or(e.line, m.Line)
	}
	for i := range d.entries {
		d.entries[i].line = cmp.Or(d.entries[i].line, d.lines["checks"])
	}
	return nil
}

func (e entry) parse() (Check, error) {
	c := Check{Kind: Command, Dir: ".", Timeout: MaxTimeout, lines: map[string]int{"": e.line}}
	if kind, ok := e.values["kind"].(string); ok {
		c.Kind = kind // early, since advice about other keys depends on it
	}
	items := map[string][]int{}
	for _, m := range e.marks {
		name := m.Key[1:].String()
		if len(m.Key) == 1 {
			continue
		} else if line, seen := c.lines[name]; seen && !m.Header {
			return c, repeated(m, line)
		}
		items[name], c.lines[name], c.lines[m.Key[1]] = m.Items, m.Line, cmp.Or(c.lines[m.Key[1]], m.Line)
	}
	for _, name := range byLine(e.values, c.lines) {
		if !slices.Contains(Keys, name) {
			return c, &Error{Line: cmp.Or(c.lines[name], e.line), Err: unknownKey(name, Keys)}
		}
		err := c.read(name, e.values[name])
		if item, ok := errors.AsType[itemError](err); ok && item.index < len(items[name]) {
			c.lines[name] = items[name][item.index]
		}
		if _, placed := errors.AsType[*Error](err); placed {
			return c, err
		} else if err != nil {
			return c, c.Fault(name, err)
		}
	}
	return c, c.complete(e.values)
}

// complete checks that the keys which are there suit the kind.
func (c *Check) complete(values map[string]any) error {
	for _, name := range []string{"reference", "budget", "baseline", "tolerance"} {
		if values[name] != nil && !Takes(c.Kind, name) {
			kinds := map[string]string{"reference": `"numeric-compare"`, "tolerance": `"numeric-compare" or "perf-budget"`}
			return c.Fault(name, fmt.Errorf("a check of kind %q does not take it; remove it, or set kind to %s", c.Kind, cmp.Or(kinds[name], `"perf-budget"`)))
		}
	}
	numeric, timed := c.Kind == NumericCompare, c.Kind == PerfBudget
	for _, rule := range []struct {
		broken     bool
		field, why string
	}{
		{c.ID == "", "id", `missing; name the check, as in id = "test"`},
		{c.Command == nil, "command", `missing; give the program and its arguments, as in command = ["make", "test"]`},
		{numeric && c.Reference == "", "reference", "missing; name the JSON file that holds the expected numbers"},
		{numeric && c.Tolerance == Tolerance{}, "tolerance", "missing; name at least one of relative, absolute and ulp, as in { relative = 1e-6 }"},
		{timed && c.Budget == 0 && c.Baseline == "", "budget", `missing; give a budget such as "2s", or a baseline such as ".cordon/baselines/NAME.json"`},
		{c.Budget != 0 && c.Baseline != "", "baseline", "the check has a budget too; keep one of the two"},
		{timed && (c.Tolerance.Absolute != nil || c.Tolerance.ULP != nil), "tolerance", "a time takes only relative headroom, as in { relative = 0.25 }"},
	} {
		if rule.broken {
			return c.Fault(rule.field, errors.New(rule.why))
		}
	}
	if c.Timeout < MaxTimeout {
		return c.checkBudget()
	}
	return nil
}

// checkBudget refuses a budget that the timeout would cut short.
func (c *Check) checkBudget() error {
	allowed, what := float64(c.Budget), tomltext.FormatDuration(c.Budget)
	if headroom := c.Tolerance.Relative; headroom != nil {
		allowed, what = allowed*(1+*headroom), what+" with its headroom"
	}
	if allowed < float64(c.Timeout+time.Microsecond) { // clear of the product's rounding
		return nil
	}
	return c.Fault("budget", fmt.Errorf("%s is longer than the timeout of %s, so it cannot be used up; lower it, or raise or remove the timeout", what, tomltext.FormatDuration(c.Timeout)))
}

// Takes reports whether a check of this kind may have the key.
func Takes(kind, key string) bool {
	switch key {
	case "reference":
		return kind == NumericCompare
	case "budget", "baseline":
		return kind == PerfBudget
	}
	return key != "tolerance" || kind != Command
}

func byLine(values map[string]any, lines map[string]int) []string {
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(lines[a]-lines[b], cmp.Compare(a, b)) })
}
