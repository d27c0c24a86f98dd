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
// both readings at once: bit n of a set stands for n operands matched.
func (p *pattern) leads(args []word, how reading) bool {
	done := uint64(1) << len(p.operands)
	ready, afterOption := uint64(1), uint64(0)
	for _, arg := range args {
		if ready&done != 0 || ready|afterOption == 0 {
			break
		}
		if how == possible && arg.many {
			if arg.mayStart("-") || slices.ContainsFunc(p.operands, arg.mayBe) {
				return true
			}
			ready |= afterOption // it may be a value, or no word at all
			continue
		}
		var next, nextAfterOption uint64
		next |= afterOption // as the option's value
		for n, want := range p.operands {
			if ready&(1<<n) != 0 && (arg.is(want) || how == possible && arg.mayBe(want)) {
				next |= 1 << (n + 1)
			}
		}
		switch {
		case strings.HasPrefix(arg.prefix, "+"): // a toolchain, as in cargo +nightly
			next |= ready
		case isOption(arg.prefix) || how == possible && arg.dynamic && arg.mayStart("-"):
			next |= ready
			if how != exact && arg.text != "--" && !strings.Contains(arg.prefix, "=") {
				nextAfterOption = ready
			}
			if p.program == "git" && ready&1 != 0 { // before the subcommand
				if gitOptionTakesValue(arg.text) {
					next, nextAfterOption = next&^1|afterOption&1, nextAfterOption|1
				} else if gitOptionStandsAlone(arg.text) {
					nextAfterOption &^= 1
				}
			}
		}
		ready, afterOption = next, nextAfterOption
	}
	return ready&done != 0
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
