package findings

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cordon/policy"
)

// diverters can succeed without running, or without waiting for, a command that comes after them.
const diverters = " eval trap exit return xargs setsid "

// tellsStatus reports whether args can succeed only if each command in them ran and succeeded.
func tellsStatus(args []string) bool {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "MAKEFLAGS=") }) {
		return false
	}
	at := slices.IndexFunc(args, func(arg string) bool { return in(" sh bash dash zsh ", path.Base(arg)) })
	if at < 0 {
		return plainCommand(args)
	}
	var letters string
	rest := args[at+1:]
	for len(rest) > 0 && strings.IndexAny(rest[0], "-+") == 0 {
		values := 0
		if !strings.HasPrefix(rest[0], "--") {
			letters, values = letters+rest[0], strings.Count(strings.ToLower(rest[0]), "o")
		}
		rest = rest[min(1+values, len(rest)):]
	}
	switch {
	case strings.Contains(letters, "n"): // the shell only reads
		return false
	case !strings.Contains(letters, "c") || len(rest) == 0:
		return plainCommand(args)
	}
	lang := syntax.LangPOSIX // in which &> puts a command in the background
	if in(" bash zsh ", path.Base(args[at])) {
		lang = syntax.LangBash
	}
	return plainCommand(args[:at+1]) && plainScript(rest[0], lang)
}

// plainScript accepts only plain commands that are joined by &&.
func plainScript(script string, lang syntax.LangVariant) bool {
	file, err := syntax.NewParser(syntax.Variant(lang)).Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) != 1 {
		return false
	}
	plain, replaced, unquote := true, false, strings.NewReplacer(`'`, "", `"`, "", `\`, "")
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Stmt:
			plain = plain && !n.Negated && !n.Background && !n.Coprocess && !replaced
		case *syntax.BinaryCmd:
			plain = plain && n.Op == syntax.AndStmt
		case *syntax.CallExpr:
			var words []string
			for _, word := range n.Args {
				words = append(words, unquote.Replace(script[word.Pos().Offset():word.End().Offset()]))
			}
			plain = plain && (len(words) == 0 || plainCommand(words))
			replaced = slices.Contains(words, "exec") && in(" exec command builtin ", words[0])
		case *syntax.DeclClause:
		case syntax.Command, *syntax.CmdSubst, *syntax.ProcSubst:
			plain = false
		}
		return plain
	})
	return plain
}

// plainCommand accepts one command, as it stands at the end of words, behind any wrappers that pass its status on.
func plainCommand(words []string) bool {
	commands := policy.Commands(words)
	if len(commands) != 1 {
		return false
	}
	start := len(words) - len(commands[0])
	return start >= 0 && slices.Equal(words[start:], commands[0]) && !idleMake(words) &&
		!slices.ContainsFunc(words[:start+1], func(word string) bool { return in(diverters, path.Base(word)) })
}

// idleMake reports whether make is told to run no recipe, or to ignore their failures.
func idleMake(words []string) bool {
	at := slices.IndexFunc(words, func(word string) bool { return in(" make gmake ", path.Base(word)) })
	return at >= 0 && slices.ContainsFunc(words[at+1:], func(arg string) bool {
		if long, ok := strings.CutPrefix(arg, "--"); ok { // it may be cut short
			return long != "" && strings.Contains(" just-print dry-run recon ignore-errors question touch version help", " "+long)
		}
		if value := strings.IndexAny(arg, "CEfIjloOW"); value >= 0 { // the rest is that option's
			arg = arg[:value]
		}
		return strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, "niqtvh")
	})
}
