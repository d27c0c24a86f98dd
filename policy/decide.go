package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Verdict is what policy says about a command.
type Verdict string

// The verdicts, from loosest to strictest.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask" // run only with the user's consent
	Deny  Verdict = "deny"
)

const maxRuleWords = 32

// Rule is one [[commands]] entry.
type Rule struct {
	Match    []string `json:"match"`
	Decision Verdict  `json:"decision"`
	Layer    string   `json:"layer"`
	Source   string   `json:"source"`
	Line     int      `json:"line"`
}

// String gives the decision and the words, such as `deny "git push"`.
func (r Rule) String() string {
	return fmt.Sprintf("%s %s", r.Decision, quote(strings.Join(r.Match, " ")))
}

func (r Rule) cite() string { return fmt.Sprintf("the rule %s (%s:%d)", r, r.Source, r.Line) }

// Decision is a verdict with its explanation. Reason and Commands quote the
// command's arguments, so keep them out of records that must not hold any.
type Decision struct {
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// Matched is false for a verdict that comes from doubt or from the lack of a
	// rule. With Allow, it means that rules allow every command found.
	Matched bool `json:"matched"`
	// Commands holds the command line and each command found within it. With no
	// rules at all, nothing is parsed and it holds only the command line.
	Commands [][]string `json:"commands"`
}

// Decide judges a command line and every command that it visibly runs through a
// shell or a wrapper. The strictest matching rule wins, and no match allows.
// Where a deny or ask rule might apply to what cannot be known in advance, the
// verdict is Ask.
func (p *Policy) Decide(argv []string) Decision {
	d := Decision{Verdict: Allow, Reason: "no command rule matches", Commands: [][]string{argv}}
	if len(p.Commands) == 0 || len(argv) == 0 {
		return d
	}
	found := findCommands(argv)
	d.Commands = make([][]string, len(found.commands))
	for i, c := range found.commands {
		d.Commands[i] = texts(c.words)
	}
	patterns := make([]pattern, len(p.Commands))
	for i, rule := range p.Commands {
		patterns[i] = compile(rule)
	}
	for _, verdict := range []Verdict{Deny, Ask} {
		for _, c := range found.commands {
			if rule, ok := firstMatch(patterns, c, evident, verdict); ok {
				d.Verdict, d.Matched, d.Reason = verdict, true, rule.cite()+" matches "+show(c.words)
				return d
			}
		}
	}
	for _, c := range found.commands {
		if rule, ok := firstMatch(patterns, c, possible, Deny, Ask); ok {
			d.Verdict, d.Reason = Ask, fmt.Sprintf("%s may match %s, depending on how its words are expanded", rule.cite(), show(c.words))
			return d
		}
	}
	if found.doubt == "" {
		d.Reason, d.Matched = allowed(patterns, found.commands, d.Reason)
	} else if i := slices.IndexFunc(p.Commands, func(r Rule) bool { return r.Decision != Allow }); i >= 0 {
		d.Verdict, d.Reason = Ask, fmt.Sprintf("%s, so %s may apply", found.doubt, p.Commands[i].cite())
	}
	return d
}

// allowed reports whether allow rules cover every command, so that one allowed
// command does not vouch for the rest of a script.
func allowed(patterns []pattern, commands []command, otherwise string) (reason string, matched bool) {
	var uncovered []word
	for _, c := range commands {
		rule, ok := firstMatch(patterns, c, exact, Allow)
		if ok && reason == "" {
			reason = rule.cite() + " matches " + show(c.words)
		}
		if !ok && !c.wrapper && uncovered == nil {
			uncovered = c.words
		}
	}
	switch {
	case reason == "":
		return otherwise, false
	case uncovered != nil:
		return otherwise + " " + show(uncovered), false
	}
	return reason, true
}

func firstMatch(patterns []pattern, c command, how reading, verdicts ...Verdict) (Rule, bool) {
	for i := range patterns {
		if p := &patterns[i]; p.program == c.program && slices.Contains(verdicts, p.rule.Decision) && p.matches(c.words[1:], how) {
			return p.rule, true
		}
	}
	return Rule{}, false
}

func readRuleWord(s string) (string, error) {
	switch s {
	case "":
		return "", errors.New("a word is empty; remove it")
	case "*":
		return "", errors.New(`"*" is not a wildcard here; remove it, since a rule already matches any further arguments`)
	}
	return s, nil
}

// checkMatch refuses rules that would silently never match.
func checkMatch(words []string) error {
	switch {
	case len(words) == 0:
		return errors.New(`the list is empty; name a program and its arguments, such as ["git", "push"]`)
	case len(words) > maxRuleWords:
		return fmt.Errorf("more than the limit of %d words; keep only those that identify the command", maxRuleWords)
	case strings.ContainsAny(baseName(words[0]), " \t*") || baseName(words[0]) == "" || words[0][0] == '-':
		return fmt.Errorf(`%s is not a program's name; write each word as its own string, such as ["git", "push"]`, quote(words[0]))
	}
	return nil
}
