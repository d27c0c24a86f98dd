package policy

import (
	"slices"
	"strings"
)

// reading is how much benefit of the doubt a match gets.
type reading int

const (
	exact    reading = iota // guess nothing; for allow rules, where a wrong guess would loosen
	evident                 // any option may take a value, and short options may be bundled
	possible                // also, an expansion may be anything and an option may be abbreviated
)

// pattern is a rule taken apart. The words before its first option must be the
// command's first operands, in order. The rest may come anywhere.
type pattern struct {
	rule     Rule
	program  string
	operands []string
	anywhere []string
}

func compile(rule Rule) pattern {
	p := pattern{rule: rule, program: baseName(rule.Match[0]), operands: rule.Match[1:]}
	if i := slices.IndexFunc(p.operands, isOption); i >= 0 {
		p.operands, p.anywhere = p.operands[:i], p.operands[i:]
	}
	return p
}

func baseName(program string) string { return program[strings.LastIndexByte(program, '/')+1:] }

func isOption(s string) bool { return len(s) > 1 && s[0] == '-' }

func (p *pattern) matches(args []word, how reading) bool {
	if !p.leads(args, how) {
		return false
	}
	for _, want := range p.anywhere {
		if !present(args, want, how) {
			return false
		}
	}
	return true
}

// leads reports whether the command's operands can start with the pattern's.
// Whether the word after an option is its value is rarely known, so it follows
// both readings at once. In each set, bit n stands for n operands matched.
func (p *pattern) leads(args []word, how reading) bool {
	if how == exact {
		return len(args) >= len(p.operands) && slices.EqualFunc(args[:len(p.operands)], p.operands, word.is)
	}
	done := uint64(1) << len(p.operands)
	free, valued := uint64(1), uint64(0) // readings in which the next word is not, or is, a value
	for _, arg := range args {
		if free&done != 0 || free|valued == 0 {
			break
		}
		if how == possible && arg.many {
			if arg.mayStart("-") || slices.ContainsFunc(p.operands, arg.mayBe) {
				return true
			}
			free |= valued // it may be a value, or no word at all
			continue
		}
		next := valued
		for n, want := range p.operands {
			if free&(1<<n) != 0 && (arg.is(want) || how == possible && arg.mayBe(want)) {
				next |= 1 << (n + 1)
			}
		}
		alone, withValue := p.optionForms(arg, how)
		free, valued = next|free&alone, free&withValue
	}
	return free&done != 0
}

// optionForms returns the positions at which arg may be an option that stands
// alone, and those at which it may be one that takes the next word.
func (p *pattern) optionForms(arg word, how reading) (alone, withValue uint64) {
	const everywhere, afterSubcommand = ^uint64(0), ^uint64(1)
	mayBeOption := isOption(arg.prefix) || how == possible && arg.dynamic && arg.mayStart("-")
	switch {
	case strings.HasPrefix(arg.prefix, "+"): // a toolchain, as in cargo +nightly
		return everywhere, 0
	case !mayBeOption:
		return 0, 0
	case arg.is("--") || strings.Contains(arg.prefix, "="):
		return everywhere, 0
	case p.program == "git" && gitOptionTakesValue(arg.text):
		return afterSubcommand, everywhere
	case p.program == "git" && gitOptionStandsAlone(arg.text):
		return everywhere, afterSubcommand
	}
	return everywhere, everywhere
}

func gitOptionTakesValue(option string) bool {
	switch option {
	case "-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source":
		return true
	}
	return false
}

func gitOptionStandsAlone(option string) bool {
	return option == "-p" || option == "-P" || option == "--paginate" || option == "--bare" || strings.HasPrefix(option, "--no-")
}

// present reports whether a rule's word is among the arguments, in any usual spelling.
func present(args []word, want string, how reading) bool {
	if slices.ContainsFunc(args, func(arg word) bool { return spells(arg, want, how) }) {
		return true
	}
	if how == exact || !isOption(want) {
		return false
	}
	if name, value, ok := strings.Cut(want, "="); ok {
		for i := 1; i < len(args); i++ {
			if spells(args[i-1], name, how) && spells(args[i], value, how) {
				return true
			}
		}
		return false
	}
	// Longer runs of letters are words, as in find -delete.
	const longestBundle = len("-xdf")
	if len(want) > longestBundle || strings.Trim(want[1:], letters) != "" {
		return false
	}
	for _, letter := range want[1:] {
		if !slices.ContainsFunc(args, func(arg word) bool { return bundles(arg, letter, how) }) {
			return false
		}
	}
	return true
}

func spells(arg word, want string, how reading) bool {
	if arg.is(want) || how == possible && arg.mayBe(want) {
		return true
	}
	if how == exact || !arg.mayStart("-") {
		return false
	}
	name, value, hasValue := strings.Cut(arg.prefix, "=")
	if name == want || hasValue && value == want && !arg.dynamic {
		return true
	}
	if how != possible {
		return false
	}
	if arg.dynamic && (!hasValue || !isOption(want) && strings.HasPrefix(want, value)) {
		return !isOption(want) || strings.HasPrefix(want, name)
	}
	return len(name) > 2 && strings.HasPrefix(name, "--") && strings.HasPrefix(want, name) && !strings.Contains(want, "=")
}

// bundles reports whether a short option is in a run such as -rf.
func bundles(arg word, letter rune, how reading) bool {
	run, ok := strings.CutPrefix(arg.prefix, "-")
	rest := strings.TrimLeft(run, letters+digits)
	if ok && strings.ContainsRune(run[:len(run)-len(rest)], letter) {
		return true
	}
	return how == possible && arg.dynamic && arg.mayStart("-") && rest == ""
}
