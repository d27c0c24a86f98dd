//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"cordon/hlmbridge"
	"cordon/hlmbridge/hlm"
)

var (
	//go:embed facts.json
	factsFile []byte
	// Each is the prompt of a fact, with one word changed.
	//go:embed similar.json
	similarFile []byte
)

const passed = "passed"

// The refusals that a fact may meet, by words of their messages. Any other ends the measurement.
var refusals = map[string]string{
	"an edit sets exactly one": "refused: the target is several tokens",
	"already predicts":         "refused: the target is predicted already",
	"is unreachable":           "refused: the target is unreachable",
	"which is the limit":       "refused: no address is free",
}

type proposal struct {
	ID     string
	Passed bool
	Checks []hlmbridge.Check
	Report hlm.Report
}

// memorize previews a prompt and its target, and says what came of it.
func (l *lab) memorize(workspace string, fact [2]string) (p proposal, outcome string, err error) {
	script := hlm.Edit{Verb: hlm.Memorize, Prompt: fact[0], Target: fact[1]}.String()
	if err := decode(l.hlm(workspace, script, "preview", "--cpus=1", modelName, "-", l.controls), &p); err != nil {
		for words, outcome := range refusals {
			if strings.Contains(err.Error(), words) {
				return p, outcome, nil
			}
		}
		return p, "", err
	}
	for _, check := range p.Checks {
		if !check.Passed {
			return p, "failed the check of " + check.Name, nil
		}
	}
	return p, passed, nil
}

func tally(title string, facts [][2]string, outcomes []string) {
	prompts := map[string][]string{}
	for i, outcome := range outcomes {
		prompts[outcome] = append(prompts[outcome], facts[i][0])
	}
	fmt.Printf("%s: %d of %d passed (%.0f%%)\n", title, len(prompts[passed]), len(outcomes), 100*float64(len(prompts[passed]))/float64(len(outcomes)))
	delete(prompts, passed)
	for _, outcome := range slices.Sorted(maps.Keys(prompts)) {
		fmt.Printf("  %d %s: %q\n", len(prompts[outcome]), outcome, prompts[outcome])
	}
}

// facts previews each fact as the model's first.
func (l *lab) facts() error {
	var facts [][2]string
	if err := json.Unmarshal(factsFile, &facts); err != nil {
		return err
	}
	outcomes := make([]string, len(facts))
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i, fact := range facts {
		group.Go(func() (err error) {
			_, outcomes[i], err = l.memorize(fmt.Sprint("fact", i), fact)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	tally("Each fact alone", facts, outcomes)
	return nil
}

// together applies the facts that pass, in their order, until the overlay is full. Then it takes each back.
func (l *lab) together() error {
	const workspace = "together"
	var facts [][2]string
	if err := json.Unmarshal(factsFile, &facts); err != nil {
		return err
	}
	var applied []proposal
	var outcomes []string
	for len(applied) < hlm.MaxFacts && len(outcomes) < len(facts) {
		p, outcome, err := l.memorize(workspace, facts[len(outcomes)])
		if outcomes = append(outcomes, outcome); err == nil && outcome == passed {
			applied, err = append(applied, p), decode(l.hlm(workspace, "", "apply", p.ID), new(any))
		}
		if err != nil {
			return err
		}
	}
	tally("One on top of the other", facts, outcomes)
	if len(applied) < hlm.MaxFacts {
		return fmt.Errorf("only %d facts hold together", len(applied))
	}
	var all hlm.Evaluation
	if err := decode(l.hlm(workspace, "", "evaluate", "--cpus=1", applied[len(applied)-1].ID), &all); err != nil {
		return err
	}
	fmt.Print(hlmbridge.ChecksText(all.Checks))
	if !all.Passed {
		return errors.New("the full overlay fails its checks")
	} else if err := l.similar(workspace); err != nil {
		return err
	}
	for _, p := range slices.Backward(applied) {
		if err := decode(l.hlm(workspace, "", "restore", p.ID), new(any)); err != nil {
			return err
		}
	}
	first := applied[0].Report
	restored, err := l.compare(workspace, first.Edit.Prompt)
	if err != nil {
		return err
	} else if restored.Revision != "" || restored.Active.Logits != first.Measured.Edit.Base.Logits {
		return errors.New("restoring did not bring back the original logits")
	}
	fmt.Printf("After %d restores, the logits are the original's.\n", len(applied))
	return nil
}

func (l *lab) compare(workspace, prompt string) (c hlm.Comparison, err error) {
	err = decode(l.hlm(workspace, "", "compare", "--cpus=1", modelName, prompt), &c)
	return c, err
}

// similar counts the prompts that the active facts change, although they are no fact's.
func (l *lab) similar(workspace string) error {
	var prompts, opened []string
	if err := json.Unmarshal(similarFile, &prompts); err != nil {
		return err
	}
	for _, prompt := range prompts {
		c, err := l.compare(workspace, prompt)
		if err != nil {
			return err
		} else if c.Changed.Logits {
			opened = append(opened, prompt)
		}
	}
	fmt.Printf("Similar prompts whose logits change: %d of %d %q\n", len(opened), len(prompts), opened)
	return nil
}
