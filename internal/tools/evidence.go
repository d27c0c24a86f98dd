package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/evidence"
	"cordon/internal/journal"
	"cordon/internal/signkey"
)

// These keep a result under 16 KB.
const mostBundles, mostFindings = 20, 50

type evidenceArguments struct {
	Mode string `json:"mode" jsonschema:"list this workspace's bundles, inspect one, or build and inspect that of a run"`
	ID   string `json:"id,omitempty" jsonschema:"a bundle's id for inspect, and a receipt for run"`
}

type bundles struct {
	Bundles   []bundle `json:"bundles" jsonschema:"newest first"`
	Truncated bool     `json:"truncated"`
}

type bundle struct {
	ID        string                  `json:"id"`
	Started   time.Time               `json:"started"`
	Outcomes  map[journal.Outcome]int `json:"outcomes,omitempty"`
	Checks    map[journal.Verdict]int `json:"checks,omitempty"`
	Tags      []journal.Tag           `json:"tags"`
	FirstPass string                  `json:"first_pass"`
	Findings  []evidence.Finding      `json:"findings,omitempty"`
}

func (b bundles) Text() string {
	text, _ := json.Marshal(b)
	return string(text)
}

func evidenceTool() Tool {
	return Define(Spec{
		Name: "evidence", Title: "Read the signed record", ReadOnly: true, Idempotent: true,
		Description: "Read the evidence bundles of this workspace: how operations ended, and why they failed.",
		Refine: func(properties map[string]*jsonschema.Schema) {
			properties["mode"].Enum = Enum("list", "inspect", "run")
		},
	}, func(ctx context.Context, c *Call, in evidenceArguments) (out bundles, err error) {
		if in.Mode != "list" && in.ID == "" {
			return out, errors.New("id is needed for inspect and run")
		}
		err = c.Act(ctx, Action{}, func() error {
			reports, err := c.reports(ctx, in)
			slices.SortFunc(reports, func(a, b evidence.Report) int { return b.Started.Compare(*a.Started) })
			out = bundles{[]bundle{}, len(reports) > mostBundles}
			for _, r := range reports[:min(len(reports), mostBundles)] {
				b := bundle{r.ID, *r.Started, r.Statuses, r.Checks, r.Tags, r.FirstPass(), nil}
				if in.Mode != "list" {
					b.Findings, out.Truncated = r.Findings[:min(len(r.Findings), mostFindings)], len(r.Findings) > mostFindings
				}
				out.Bundles = append(out.Bundles, b)
			}
			return err
		})
		return out, err
	})
}

// reports returns only what this home has signed about this workspace.
func (c *Call) reports(ctx context.Context, in evidenceArguments) (found []evidence.Report, err error) {
	here := func(run string) bool {
		record, err := c.Runner.Sealed(ctx, run)
		return err == nil && record.WorkspaceHash == journal.Hash(c.Setting.Workspace.Root)
	}
	if in.Mode == "run" {
		if !here(in.ID) {
			return nil, fmt.Errorf("no one operation of this workspace has the receipt %.80q", in.ID)
		}
		made, _, err := evidence.Make(ctx, c.Runner, evidence.Source{Kind: evidence.Run, ID: in.ID}, func(string, int64, int64) {})
		if err != nil {
			return nil, err
		} else if made.Started == nil {
			return nil, errors.New("that record fails verification; the user should run `cordon journal verify`")
		}
		return []evidence.Report{made.Report}, nil
	}
	take := func(_ string, r evidence.Report, signer signkey.Public, err error) {
		if err == nil && len(r.Runs) > 0 && here(r.Runs[0]) && journal.IsOwn(ctx, c.Setting.Home.Journal(), signer) {
			found = append(found, r)
		}
	}
	store := evidence.Store(c.Setting.Home.Evidence())
	if in.Mode == "list" {
		err = store.Each(take)
		return found, err
	}
	if id, err := store.Find(in.ID); err == nil {
		r, signer, err := store.Open(id)
		take(id, r, signer, err)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("this workspace has no intact bundle %.80q; list shows those that it has", in.ID)
	}
	return found, nil
}
