package cli

import (
	"fmt"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"cordon/internal/termtext"
)

// sections are the headings of `cordon --help`, in order. The last also has help and completion.
var sections = []struct {
	title    string
	commands []string
}{
	{"Run in the sandbox:", []string{"run", "shell", "git", "deps", "image", "stage", "verify", "verifiers"}},
	{"Work with an agent:", []string{"agent", "chat", "sessions", "checkpoint", "memory", "skills", "docs", "dispatch", "eval"}},
	{"Connect models and clients:", []string{"auth", "models", "servers", "mcp", "setup"}},
	{"Keep and check records:", []string{"operations", "receipt", "journal", "trace", "evidence", "manifest", "approvals"}},
	{"Edit local models:", []string{"hlm", "energy"}},
	{"Configure and maintain:", []string{"policy", "trust", "shield", "doctor", "capabilities", "paths", "backup", "reset"}},
}

// arrange puts each of root's commands under its heading.
func arrange(root *cobra.Command) {
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, cmd := range root.Commands() {
			if slices.Contains(section.commands, cmd.Name()) {
				cmd.GroupID = section.title
			}
		}
	}
	last := sections[len(sections)-1].title
	root.SetHelpCommandGroupID(last)
	root.SetCompletionCommandGroupID(last)
}

// unknownCommand guesses what was meant by a name that is none of cmd's commands.
func unknownCommand(cmd *cobra.Command, name string) error {
	guess := ""
	if near := cmd.SuggestionsFor(name); len(near) > 0 {
		guess = fmt.Sprintf(", but there is %q", near[0])
	}
	if !cmd.HasParent() {
		if name == "version" {
			guess = ", but there is --version"
		} else if _, err := exec.LookPath(name); err == nil {
			guess = fmt.Sprintf("; to run that program in the sandbox, use `cordon run -- %s ...`", termtext.Word(name))
		}
	}
	return Usage(cmd, "there is no command %q%s", name, guess)
}
