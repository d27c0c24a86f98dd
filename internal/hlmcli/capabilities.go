package hlmcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/hlmbridge/energy"
	"cordon/hlmbridge/hlm"
	"cordon/hlmbridge/models"
	"cordon/internal/cli"
	"cordon/internal/memory"
	"cordon/internal/shield"
	"cordon/internal/termtext"
	"cordon/runner"
)

// capabilities is what configuration and manifests say. None of it has been tried.
type capabilities struct {
	Basis   string           `json:"basis"`
	Engine  string           `json:"engine"`
	Image   string           `json:"image"`
	Network string           `json:"network"`
	Model   string           `json:"agent_model"`
	Memory  memorySetUp      `json:"memory"`
	Models  []models.Summary `json:"models"`
	HLM     benchSetUp       `json:"hlm"`
	Energy  benchSetUp       `json:"energy"`
}

type memorySetUp struct {
	Tools          bool           `json:"tools"`
	Capture        bool           `json:"capture"`
	EmbeddingModel string         `json:"embedding_model"`
	Recall         string         `json:"recall"`
	Counts         *memory.Counts `json:"counts"` // nil with a Problem
	Problem        string         `json:"problem,omitempty"`
}

type benchSetUp struct {
	Tools     bool                 `json:"tools"`
	Image     string               `json:"image"`
	Active    []hlmbridge.Revision `json:"active"`
	Proposals int                  `json:"proposals"`
	Problem   string               `json:"problem,omitempty"`
}

// CompleteCapabilities makes cmd the overview.
func CompleteCapabilities(app *cli.App, cmd *cobra.Command) {
	cmd.Use, cmd.Args = "capabilities [flags]", cli.Arguments(0, 0)
	cmd.Long = cmd.Short + ".\nIt reads configuration, manifests and the counts of memory, and writes nothing. `cordon doctor` and each workbench's `doctor` try things for real."
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r := app.Runner(runner.Config{})
		defer r.Close()
		s, err := r.SettingAnywhere()
		if err != nil {
			return err
		}
		p := s.Policy
		c := capabilities{
			Basis: "metadata", Engine: p.Execution.Engine, Image: p.Execution.Image, Network: p.Network.Mode, Model: p.Agent.Model,
			Memory: memoryOf(cmd.Context(), s), HLM: setUp(r, hlm.Kind, p.HLM.Tools), Energy: setUp(r, energy.Kind, p.Energy.Tools),
		}
		installed, err := models.In(s.Home).List()
		if c.Models = append([]models.Summary{}, installed...); err != nil {
			return err
		}
		return show(app, c, *asJSON)
	}
}

func memoryOf(ctx context.Context, s *runner.Setting) memorySetUp {
	p := s.Policy
	out := memorySetUp{Tools: p.Memory.Enabled, Capture: p.Memory.Capture, EmbeddingModel: p.Memory.EmbeddingModel, Recall: p.Memory.Recall}
	store, err := memory.Open(ctx, memory.Options{Home: s.Home, Workspace: s.Workspace.Root, Access: p.MemoryAccess, Screen: shield.New(p.Shield), ReadOnly: true})
	if err == nil {
		defer store.Close()
		var counts memory.Counts
		if counts, err = store.Counts(ctx); err == nil {
			out.Counts = &counts
			return out
		}
	}
	out.Problem = err.Error()
	return out
}

func onOff(on bool) string { return map[bool]string{true: "on", false: "off"}[on] }

func setUp(r *runner.Runner, kind hlmbridge.Kind, tools bool) benchSetUp {
	out := benchSetUp{Tools: tools, Active: []hlmbridge.Revision{}}
	b, err := hlmbridge.Open(r, kind, hlmbridge.Options{})
	if err == nil {
		runtime, imageErr := b.Runtime()
		status, statusErr := b.Status()
		out.Image, out.Active, out.Proposals, err = runtime.Image, status.Active, len(status.Proposals), errors.Join(statusErr, imageErr)
	}
	if err != nil {
		out.Problem = err.Error()
	}
	return out
}

func (c capabilities) Text() string {
	var text strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&text, "%-8s %s\n", name, termtext.Line(fmt.Sprintf(format, args...)))
	}
	row("steps", "engine %s, image %.19s", c.Engine, cmp.Or(c.Image, "not made yet"))
	row("network", "%s for Cordon itself, and none in a container", c.Network)
	row("agent", "%s", cmp.Or(c.Model, "no model is configured; see `cordon models`"))
	by := "keywords and links; no embedding model is configured"
	if c.Memory.EmbeddingModel != "" {
		by = fmt.Sprintf("keywords, links and %s (%s)", c.Memory.EmbeddingModel, c.Memory.Recall)
	}
	row("memory", "tools %s, capture %s, recall by %s", onOff(c.Memory.Tools), onOff(c.Memory.Capture), by)
	if n := c.Memory.Counts; n != nil {
		row("", "notes: %d (%d global, %d embedded), links: %d, lessons: %d (%d approved)", n.Current, n.Global, n.Embedded, n.Links, n.Lessons, n.Approved)
	} else {
		row("", "%s", c.Memory.Problem)
	}
	for _, m := range c.Models {
		row("model", "%s: %s", m.Name, cmp.Or(m.Problem, string(m.Format)+", "+humanize.IBytes(uint64(m.Size))))
	}
	if len(c.Models) == 0 {
		row("model", "none is installed; see `cordon hlm catalog`")
	}
	bench := func(name string, b benchSetUp) {
		row(name, "tools %s, image %.19s, proposals: %d", onOff(b.Tools), cmp.Or(b.Image, "none"), b.Proposals)
		for _, r := range b.Active {
			row("", "%s is at revision %d, %s", r.Subject, len(r.Applied), r.ID)
		}
		if b.Problem != "" {
			row("", "%s", b.Problem)
		}
	}
	bench("hlm", c.HLM)
	bench("energy", c.Energy)
	return text.String() + "This is metadata, and no proof that a runtime or a model works. `cordon hlm doctor` and `cordon energy doctor` try the runtime.\n"
}
