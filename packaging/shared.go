package main

import (
	"bytes"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"cordon/internal/cli"
	"cordon/internal/extracli"
)

// shared returns what goes under share: man pages, completions and documents.
func (e edition) shared() (tree, error) {
	files, err := e.manuals()
	if err != nil {
		return nil, err
	}
	for dir, pattern := range map[string]string{"doc/cordon": "*.md", "doc/cordon/docs": "docs/*.md"} {
		pages, err := readFiles(pattern, 0o644)
		if err != nil {
			return nil, err
		}
		files.add(dir, pages)
	}
	licence, err := os.ReadFile("LICENSE")
	files["doc/cordon/LICENSE"] = plain(licence)
	return files, err
}

// manuals derives the man pages and completions from the commands. Only this program links the code for man pages.
func (e edition) manuals() (tree, error) {
	root := (&cli.App{Extra: extracli.New()}).Root()
	root.InitDefaultCompletionCmd()
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return nil, err
	}
	files := tree{
		"bash-completion/completions/cordon":    plain(bash.Bytes()),
		"zsh/site-functions/_cordon":            plain(zsh.Bytes()),
		"fish/vendor_completions.d/cordon.fish": plain(fish.Bytes()),
	}
	return files, e.addPages(files, root)
}

func (e edition) addPages(files tree, cmd *cobra.Command) error {
	// The generator reads help as Markdown, in which these would vanish or become emphasis.
	escape := strings.NewReplacer("<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`)
	cmd.Long, cmd.DisableAutoGenTag = escape.Replace(cmd.Long), true
	var page bytes.Buffer
	if err := doc.GenMan(cmd, &doc.GenManHeader{Date: &e.time, Source: "Cordon " + e.version, Manual: "Cordon Manual"}, &page); err != nil {
		return err
	}
	packed, err := compress(page.Bytes())
	if err != nil {
		return err
	}
	files["man/man1/"+strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1.gz"] = plain(packed)
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			if err := e.addPages(files, sub); err != nil {
				return err
			}
		}
	}
	return nil
}
