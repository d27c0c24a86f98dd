package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/durable"
	"cordon/internal/home"
	"cordon/internal/tools"
)

type artifactArgs struct {
	Kind    string `json:"kind"`
	Content string `json:"content" jsonschema:"the whole document, in Markdown"`
	Title   string `json:"title,omitempty" jsonschema:"its heading, if the content has none"`
	Path    string `json:"path,omitempty" jsonschema:"a file in the workspace, only if the user wants it there"`
}

// Artifact returns the tool with which the built-in agent hands over a document.
func Artifact() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "artifact", Title: "Save a document", Destructive: true,
		Description: "Save a plan, a review or a report for the user. Without path it is kept outside the workspace, which plan mode allows too.",
		Refine: func(properties map[string]*jsonschema.Schema) {
			properties["kind"].Enum = tools.Enum("plan", "review", "report")
		},
	}, func(ctx context.Context, c *tools.Call, in artifactArgs) (out written, err error) {
		text := strings.TrimSuffix(in.Content, "\n") + "\n"
		if strings.TrimSpace(text) == "" {
			return out, errors.New("content is empty; give the whole document")
		}
		if title := strings.Join(strings.Fields(in.Title), " "); title != "" && !strings.HasPrefix(strings.TrimSpace(text), "# ") {
			text = "# " + title + "\n\n" + text
		}
		if in.Path != "" {
			return write(ctx, c, in.Path, text)
		}
		err = c.Act(ctx, tools.Action{}, func() error {
			dir := filepath.Join(c.Setting.Home.Artifacts(), home.Key(c.Setting.Workspace.Root))
			out = written{Path: filepath.Join(dir, c.Receipt()+"-"+in.Kind+".md"), Created: true, Bytes: len(text)}
			err := os.MkdirAll(dir, 0o700)
			if err == nil {
				err = durable.WriteFile(out.Path, []byte(text))
			}
			if err != nil {
				return fmt.Errorf("save the %s: %w", in.Kind, durable.Explain(err))
			}
			c.Notify(fmt.Sprintf("the %s is in %s", in.Kind, out.Path))
			return nil
		})
		return out, err
	})
}
