package policy

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on reading one command line. What lies beyond them is in doubt.
const (
	maxDepth       = 16        // shells and wrappers within one another
	maxScriptBytes = 256 << 10 // of all scripts together
)

// command is one program with its arguments.
type command struct {
	words   []word
	program string // the base name, or "" if it is not known
	wrapper bool   // it only runs other commands, which are listed too
}

// finder lists the commands that a command line visibly runs.
type finder struct {
	commands  []command
	doubt     string // the first reason to think that the list is incomplete
	redirects bool   // a shell itself may write a file
	parsed    int    // bytes of script so far
}

// scope is where a command was found.
type scope struct {
	depth int
	lang  syntax.LangVariant // of the enclosing script; 0 outside any
}

func findCommands(argv []string) *finder {
	words := make([]word, len(argv))
	for i, arg := range argv {
		words[i] = literal(arg)
	}
	f := new(finder)
	f.command(words, scope{})
	return f
}

func (f *finder) unsure(words []word, why string) {
	if f.doubt == "" {
		f.doubt = show(words) + " " + why
	}
}

func (f *finder) command(words []word, in scope) {
	name, known := words[0].program()
	index := len(f.commands)
	f.commands = append(f.commands, command{words: words, program: name})
	if !known {
		f.unsure(words, "chooses its program at run time")
		return
	}
	if in.depth++; in.depth > maxDepth {
		f.unsure(words, fmt.Sprintf("is nested more than %d deep", maxDepth))
		return
	}
	wraps := false
	switch name {
	case "sh", "bash":
		wraps = f.shell(words, scope{in.depth, syntax.LangBash}, in.lang != 0)
	case "dash":
		wraps = f.shell(words, scope{in.depth, syntax.LangPOSIX}, in.lang != 0)
	case "zsh":
		wraps = f.shell(words, scope{in.depth, syntax.LangZsh}, in.lang != 0)
	case "eval":
		f.script(words, withoutDashes(words[1:]), in)
		wraps = true
	case "trap":
		if args := withoutDashes(words[1:]); len(args) > 1 && !strings.HasPrefix(args[0].prefix, "-") {
			f.script(words, args[:1], in)
		}
	case "alias":
		f.unsure(words, "can give any command a new name")
	case "git":
		f.git(words)
	case "find":
		f.find(words, in)
	default:
		if w, ok := wrapperFor(name); ok {
			wraps = f.unwrap(w, words, in)
		}
	}
	f.commands[index].wrapper = wraps
}

func withoutDashes(args []word) []word {
	if len(args) > 0 && args[0].is("--") {
		return args[1:]
	}
	return args
}

// shell follows a shell's -c, and reports whether there was one. A script file is
// as opaque as any other program. So is standard input, unless the command line
// itself may be feeding it.
func (f *finder) shell(words []word, in scope, inScript bool) bool {
	var hasScript, fromInput, informs bool
	args := words[1:]
	for len(args) > 0 && (args[0].mayStart("-") || args[0].mayStart("+")) {
		arg, values := args[0], 0
		if arg.dynamic {
			if hasScript {
				f.script(words, args[:1], in)
			}
			f.unsure(words, "gets its script or options at run time")
			return true
		}
		if args = args[1:]; arg.is("--") || arg.is("-") {
			break
		}
		switch {
		case arg.is("--rcfile"), arg.is("--init-file"), arg.is("--emulate"):
			values = 1
		case arg.is("--version"), arg.is("--help"):
			informs = true
		case !strings.HasPrefix(arg.text, "--"):
			hasScript = hasScript || strings.Contains(arg.text, "c")
			fromInput = fromInput || strings.Contains(arg.text, "s")
			values = strings.Count(arg.text, "o") + strings.Count(arg.text, "O")
		}
		args = f.skip(words, args, values)
	}
	if hasScript && len(args) > 0 {
		f.script(words, args[:1], in)
		return true
	}
	if inScript && !informs && (fromInput || len(args) == 0 || args[0].mayStart("/dev/")) {
		f.unsure(words, "reads its script from its input")
	}
	return false
}

// skip drops n values from args.
func (f *finder) skip(words, args []word, n int) []word {
	n = min(n, len(args))
	if slices.ContainsFunc(args[:n], func(w word) bool { return w.many }) {
		f.unsure(words, "has a value that may split into a command")
	}
	return args[n:]
}

// script lists the commands of the script that the command words runs, which is
// parts joined by spaces.
func (f *finder) script(words, parts []word, in scope) {
	if slices.ContainsFunc(parts, func(w word) bool { return w.dynamic }) {
		f.unsure(words, "builds its script at run time") // the visible part may still be denied
	}
	text := strings.Join(texts(parts), " ")
	f.parsed += len(text)
	if f.parsed > maxScriptBytes {
		f.unsure(words, "has a script that is too large to read")
		return
	}
	if in.lang == 0 {
		in.lang = syntax.LangBash
	}
	// A shell runs the lines before a syntax error, so those count.
	var statements []*syntax.Stmt
	for statement, err := range syntax.NewParser(syntax.Variant(in.lang)).StmtsSeq(strings.NewReader(text)) {
		if err != nil {
			f.unsure(words, "has a script that does not parse ("+shorten(err.Error())+")")
			break
		}
		statements = append(statements, statement)
	}
	for _, statement := range statements {
		syntax.Walk(statement, func(node syntax.Node) bool {
			if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
				inner := make([]word, len(call.Args))
				for i, arg := range call.Args {
					inner[i] = shellWord(text, arg)
				}
				f.command(inner, in)
			} else if r, ok := node.(*syntax.Redirect); ok && strings.Contains(r.Op.String(), ">") && r.Word.Lit() != "/dev/null" {
				f.redirects = f.redirects || r.Op != syntax.DplOut || !slices.Contains([]string{"1", "2", "-"}, r.Word.Lit())
			}
			return true
		})
	}
}

// git doubts an alias defined on the command line, which can run anything.
func (f *finder) git(words []word) {
	isAlias := func(w word, option string) bool {
		w.prefix = strings.ToLower(w.prefix)
		return w.mayStart(option + "alias.")
	}
	for args := words[1:]; len(args) > 0 && isOption(args[0].prefix); args = args[1:] {
		option := args[0]
		defines := isAlias(option, "--config-env=")
		if len(args) > 1 && gitOptionTakesValue(option.text) {
			args = args[1:]
			defines = (option.is("-c") || option.is("--config-env")) && isAlias(args[0], "")
		}
		if defines {
			f.unsure(words, "may define a Git alias")
		}
	}
}

// find follows the commands of -exec and its kin.
func (f *finder) find(words []word, in scope) {
	for i := 1; i < len(words); i++ {
		if w := words[i]; !w.is("-exec") && !w.is("-execdir") && !w.is("-ok") && !w.is("-okdir") {
			continue
		}
		start := i + 1
		for i < len(words) && !words[i].is(";") && (!words[i].is("+") || !words[i-1].is("{}")) {
			i++
		}
		if start < i {
			f.command(replaced(words[start:i], "{}"), in)
		}
	}
}
