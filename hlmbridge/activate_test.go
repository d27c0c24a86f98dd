package hlmbridge_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/journal"
	"cordon/internal/testenv/fixture"
)

func TestRandomActionsAgreeWithAStack(t *testing.T) {
	s, random := newSite(t), rand.New(rand.NewPCG(6, 6))
	var all, stack []*hlmbridge.Proposal
	content := func() string {
		text := "0"
		for _, p := range stack {
			text += p.Script
		}
		return text
	}
	done := map[hlmbridge.Action]int{}
	for i := range 200 {
		if len(all) == 0 || random.IntN(4) == 0 {
			all = append(all, s.preview(fmt.Sprint(" ", i)))
			continue
		}
		p, top := all[max(0, len(all)-1-random.IntN(3))], ""
		if len(stack) > 0 {
			top = stack[len(stack)-1].ID
		}
		action := []hlmbridge.Action{hlmbridge.Apply, hlmbridge.Restore}[random.IntN(2)]
		switch {
		case action == hlmbridge.Apply && p.Parent == top:
			stack = append(stack, p)
		case action == hlmbridge.Restore && p.ID == top:
			stack = stack[:len(stack)-1]
		default:
			s.refuses(action, p.ID, "refused")
			continue
		}
		if done[action]++; s.do(action, p.ID) != content() {
			t.Fatalf("after %s of %s, the revision is not %q", action, p.ID, content())
		}
	}
	if done[hlmbridge.Apply] < 10 || done[hlmbridge.Restore] < 5 || s.read(s.dir+"/p/model") != "0" {
		t.Errorf("did %v, and the source is %q", done, s.read(s.dir+"/p/model"))
	}
}

func TestOnlyAFreshIntactProposalThatPassedIsApplied(t *testing.T) {
	for name, spoil := range map[string]func(site, *hlmbridge.Proposal) (site, string){
		"candidate": func(s site, p *hlmbridge.Proposal) (site, string) {
			s.write(p.Path("candidate"), "0b")
			return s, "candidate of proposal " + p.ID + " has been altered"
		},
		"baseline": func(s site, p *hlmbridge.Proposal) (site, string) {
			fixture.Must(s.T, os.Remove(p.Path("baseline")))
			return s, "baseline of proposal " + p.ID + " cannot be read"
		},
		"record": func(s site, p *hlmbridge.Proposal) (site, string) {
			s.write(p.Path("proposal.json"), strings.Replace(s.read(p.Path("proposal.json")), `"one"`, `"two"`, 1))
			return s, "proposal.json of proposal " + p.ID + " has been altered"
		},
		"source": func(s site, _ *hlmbridge.Proposal) (site, string) {
			s.write(s.dir+"/p/model", "1")
			return s, "model has changed since"
		},
		"image": func(s site, _ *hlmbridge.Proposal) (site, string) {
			return at(s.T, s.dir, imageB), "give --image " + imageA
		},
		"parent": func(s site, _ *hlmbridge.Proposal) (site, string) {
			s.do(hlmbridge.Apply, s.preview("b").ID)
			return s, "it was measured on the original"
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := s.preview("a")
			s, phrase := spoil(s, p)
			s.refuses(hlmbridge.Apply, p.ID, phrase)
			if shown, err := s.Show(t.Context(), p.ID); !strings.Contains(fmt.Sprint(err, shown.Obstacle), phrase) {
				t.Errorf("show: %v, %q", err, shown.Obstacle)
			}
		})
	}
	s := newSite(t)
	for _, checks := range [][]hlmbridge.Check{nil, {{Name: "one", Passed: true}, {Name: "two"}}} {
		p, err := s.tryPreview("a", checks...)
		fixture.Must(t, err)
		s.refuses(hlmbridge.Apply, p.ID, "failed its checks")
	}
	for _, id := range []string{"", "../state.json", s.preview("a").ID[:3]} {
		s.refuses(hlmbridge.Apply, id, "has no energy proposal")
	}
}

func TestAProposalOfOtherPythonIsStale(t *testing.T) {
	s := newSite(t)
	record := s.preview("a").Record
	record.Runtime.Bridge = imageB
	turn, err := s.Lock(t.Context(), hlmbridge.Refuse)
	fixture.Must(t, err)
	draft, err := turn.Draft()
	fixture.Must(t, err)
	p, err := draft.Seal(t.Context(), record)
	fixture.Must(t, err)
	turn.Close()
	s.refuses(hlmbridge.Apply, p.ID, "another version of Cordon")
}

func TestDamageNeverTrapsTheUser(t *testing.T) {
	s := newSite(t)
	var p [3]*hlmbridge.Proposal
	for i := range p {
		p[i] = s.preview("x")
		s.do(hlmbridge.Apply, p[i].ID[:8])
	}
	fixture.Must(t, os.RemoveAll(p[2].Path("")))
	if got := s.do(hlmbridge.Restore, p[2].ID); got != "0xx" {
		t.Errorf("restored %q", got)
	}
	next := s.preview("y")
	s.write(p[0].Path("candidate"), "other")
	s.refuses(hlmbridge.Restore, p[1].ID, "exact state is lost", "restore --all")
	s.write(p[1].Path("candidate"), "other")
	s.refuses(hlmbridge.Apply, next.ID, "candidate of proposal "+p[1].ID)

	s.write(s.dir+"/p/model", "1")
	_, err := s.tryPreview("z")
	fixture.Fails(t, err, "has changed since its active edits", "restore --all")
	s.do(hlmbridge.RestoreAll, p[0].ID)
	if got := s.do(hlmbridge.Apply, s.preview("z").ID); got != "1z" {
		t.Errorf("after starting anew: %q", got)
	}
}

func TestApprovalEndsWithAnyChange(t *testing.T) {
	s := newSite(t)
	p, other := s.preview("a"), s.preview("b")
	plan := func() *hlmbridge.Plan {
		plan, err := s.Plan(t.Context(), hlmbridge.Apply, p.ID)
		fixture.Must(t, err)
		return plan
	}
	approved := plan()
	s.do(hlmbridge.Apply, other.ID)
	s.do(hlmbridge.Restore, other.ID)
	_, err := s.Commit(t.Context(), approved)
	fixture.Fails(t, err, "changed after this was put up for approval")

	approved = plan()
	s.write(p.Path("candidate"), "0b")
	_, err = s.Commit(t.Context(), approved)
	fixture.Fails(t, err, "altered")

	s.write(p.Path("candidate"), "0a")
	done, err := s.Commit(t.Context(), approved)
	fixture.Must(t, err)
	records, err := s.Runner.Operations(t.Context(), 2)
	fixture.Must(t, err)
	for _, r := range records {
		if want := map[bool]journal.Outcome{true: journal.Succeeded, false: journal.Denied}[r.ID == done.Receipt]; r.Kind != "energy-apply" || r.Proposal != p.Digest || r.Outcome != want {
			t.Errorf("the journal has %+v", r)
		}
	}
}
