package tools

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"cordon/policy"
)

// covered reports whether allow rules give the user's word for all that argv does. A rule names a program, and a shell
// can run or write much that names none: through arithmetic, an expansion, a variable, a wrapper or a redirection.
func covered(p *policy.Policy, argv []string, decision policy.Decision) bool {
	if !decision.Matched || policy.Redirects(argv) {
		return false
	} else if argv[0] != "sh" {
		return true
	}
	for _, command := range decision.Commands { // a rule's `cat` matches any ./cat, which suits only one that denies
		if strings.Contains(command[0], "/") && !slices.ContainsFunc(p.Commands, func(r policy.Rule) bool { return r.Match[0] == command[0] }) {
			return false
		}
	}
	return len(decision.Commands) == len(policy.Commands(argv))+1 && plainScript(argv[2]) // sh is the only wrapper
}

func plainScript(text string) bool {
	script, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return false
	}
	all := true
	syntax.Walk(script, func(node syntax.Node) bool {
		all = all && plain(node)
		return all
	})
	return all
}

func plain(node syntax.Node) bool {
	switch n := node.(type) {
	case nil, *syntax.File, *syntax.Stmt, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.IfClause,
		*syntax.CmdSubst, *syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		return true
	case *syntax.CallExpr:
		return len(n.Args) > 0 // the shell evaluates some of its own variables
	case *syntax.Redirect:
		return n.N == nil || len(n.N.Value) == 1 // not {name[index]}
	case *syntax.ParamExp:
		return n.Short && n.Index == nil
	case *syntax.Assign:
		if findsCode(n.Name.Value) || n.Index != nil || n.Value == nil {
			return false
		}
		return n.Value.Lit() != "" && !strings.ContainsAny(n.Value.Lit(), `/.\~`)
	}
	return false
}

// findsCode reports whether a variable says where code is loaded from. Even a plain word names a file of the workspace.
func findsCode(variable string) bool {
	return strings.HasSuffix(variable, "PATH") || strings.HasPrefix(variable, "LD_") || variable == "BASH_ENV" || variable == "HOME"
}
