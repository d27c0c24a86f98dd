// Package notes is a model's tools for memory: memory_read and memory_write.
//
// They reach notes alone. A lesson is the user's to propose and approve, and one that is not approved must stay unseen.
package notes

import (
	"context"
	"errors"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// Tools returns none if p switches memory off.
func Tools(p *policy.Policy) []tools.Tool {
	if !p.Memory.Enabled {
		return nil
	}
	embeds := p.Memory.EmbeddingModel != ""
	return []tools.Tool{readTool(embeds), writeTool(embeds)}
}

// using opens memory under the policy of this call, which may have changed since the tools were listed.
func using(ctx context.Context, c *tools.Call, readOnly bool, do func(*recall.Memory) error) error {
	if !c.Setting.Policy.Memory.Enabled {
		return tools.Denied("memory.enabled has been switched off")
	}
	m, err := recall.Open(ctx, c.Runner, c.Setting, recall.Options{Notify: c.Notify, Secrets: c.Secrets(), ReadOnly: readOnly || c.Mode() == tools.Plan})
	if err != nil {
		return err
	}
	return errors.Join(do(m), m.Close())
}

// judged has the journal tell the store's decisions from its failures.
func judged(err error) error {
	if errors.Is(err, memory.ErrDenied) || errors.Is(err, memory.ErrBlocked) {
		return runner.Refuse(err)
	}
	return err
}

func actions(values ...string) func(map[string]*jsonschema.Schema) {
	return func(p map[string]*jsonschema.Schema) { p["action"].Enum = tools.Enum(values...) }
}
