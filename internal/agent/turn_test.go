package agent

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
)

func TestTurnsFollowEachOther(t *testing.T) {
	r := newRig(t, calls("read", "edit"), answers("one"), answers("two"))
	first := r.expect(t.Context(), "first task", conversation.Answered, "")
	if first.Answer != "one" || first.Calls != 2 || first.Requests != 2 || first.Usage.Total() != 200 {
		t.Errorf("got %+v", first)
	}
	r.expect(t.Context(), "", conversation.Failed, ErrNothingToDo.Error())
	r.expect(t.Context(), strings.Repeat("x", MaxTask+1), conversation.Failed, "16 MiB")
	second := r.expect(t.Context(), "second task", conversation.Answered, "")
	saved := r.resume().Conversation
	if second.Usage.Total() != 100 || saved.Usage.Total() != 300 || saved.State.Stage != "2" || !strings.Contains(r.sent(), "first task") {
		t.Errorf("got %+v, and saved %+v", second, saved.Info)
	}
}

func TestDeathDuringACallRepeatsNothing(t *testing.T) {
	r := newRig(t, calls("read", "edit", "test"), answers("unseen"))
	var heir, rival *rig
	r.tool = func(request tools.Request) (tools.Result, error) {
		if request.Name == "edit" {
			remains := newRig(t) // a copy has no locks, as after a death
			fixture.Must(t, os.CopyFS(remains.store.Home.Data+"/sessions", os.DirFS(r.store.Home.Data+"/sessions")))
			remains.Conversation.ID = r.Conversation.ID
			heir, rival = remains.resume(answers("done")), r.resume(answers("done"))
		}
		return tools.Result{Text: "result of " + request.Name}, nil
	}
	r.expect(t.Context(), "task", conversation.Answered, "")
	heir.expect(t.Context(), "", conversation.Answered, "")
	var results []string
	for _, m := range heir.requests[0].Messages[2:] {
		results = append(results, m.ToolResults[0].Text)
	}
	if !slices.Equal(results, []string{"result of read", outcomeUnknown, neverStarted}) || len(heir.ran) > 0 {
		t.Errorf("it ran %q, and the model was told %q", heir.ran, results)
	}
	if rival.expect(t.Context(), "another task", conversation.Answered, ""); strings.Count(rival.sent(), runsElsewhere) != 2 || r.resume().Conversation.Busy() {
		t.Errorf("the finished turn counts as running, or the model of a second writer was sent %s", rival.sent())
	}
	if !slices.ContainsFunc(rival.events, func(e Event) bool { return e.Type == Forked && e.RecoveredFrom == r.Conversation.ID }) {
		t.Error("the second writer did not say that it forked")
	}
}

func TestCancelledTurnIsSavedWithEveryResult(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := newRig(t, calls("edit", "read"))
	r.tool = func(tools.Request) (tools.Result, error) {
		cancel()
		return tools.Result{Text: "half", Failed: true}, nil
	}
	r.expect(ctx, "task", conversation.Cancelled, "canceled")
	heir := r.resume(answers("done"))
	fixture.Must(t, wellFormed(heir.view()))
	heir.expect(t.Context(), "another task", conversation.Answered, "")
	if len(r.ran)+len(heir.ran) != 1 || !strings.Contains(heir.sent(), "half\n"+interrupted) || !strings.Contains(heir.sent(), neverStarted) {
		t.Errorf("it ran %q and %q, and sent %s", r.ran, heir.ran, heir.sent())
	}
}

func TestCallThatCannotBeSavedDoesNotRun(t *testing.T) {
	r := newRig(t, calls("edit"), answers("done"))
	dir := r.store.Home.Data + "/sessions"
	r.Emit = func(e Event) {
		if e.Stop == provider.StopToolCalls {
			fixture.Must(t, errors.Join(os.Rename(dir, dir+".away"), os.WriteFile(dir, nil, 0o600)))
		}
	}
	r.expect(t.Context(), "task", conversation.Failed, ErrUnsaved.Error())
	fixture.Must(t, errors.Join(os.Remove(dir), os.Rename(dir+".away", dir)))
	r.expect(t.Context(), "", conversation.Answered, "")
	if len(r.ran) > 0 || !strings.Contains(r.sent(), neverStarted) {
		t.Errorf("it ran %q, and sent %s", r.ran, r.sent())
	}
}

func TestUnrecordedOutcomeStopsTheTurn(t *testing.T) {
	r := newRig(t, calls("edit", "read"), answers("unseen"))
	r.tool = func(tools.Request) (tools.Result, error) {
		return tools.Result{Text: "?", Failed: true}, tools.ErrUncertain
	}
	r.expect(t.Context(), "task", conversation.Uncertain, "uncertain")
	if fixture.Must(t, wellFormed(r.resume().view())); len(r.ran) != 1 || len(r.requests) != 1 {
		t.Errorf("it ran %q, in %d requests", r.ran, len(r.requests))
	}
}

func TestOnlyAWholeReplyIsAnAnswer(t *testing.T) {
	cut := says("The fix is", provider.StopLength)
	r := newRig(t, cut, answers(" "), calls("read"), cut, answers("whole"))
	if got := r.expect(t.Context(), "task", conversation.Answered, ""); got.Answer != "whole" || !strings.Contains(r.sent(), cutReply) {
		t.Errorf("got %+v", got)
	}
	for outcome, r := range map[conversation.Outcome]*rig{
		conversation.Failed:  newRig(t, cut, cut, cut, answers("unseen")),
		conversation.Refused: newRig(t, says("no", provider.StopRefusal)),
	} {
		if got := r.expect(t.Context(), "task", outcome, "the model"); got.Answer != "" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestLimitsStopATurnThatCanGoOn(t *testing.T) {
	for want, limit := range map[string]func(*rig){
		"its 2 turns":       func(r *rig) { r.MaxRequests = 2 },
		"200 tokens of 150": func(r *rig) { r.MaxTokens = 150 },
	} {
		r := newRig(t, calls("read"), calls("edit"), answers("done"))
		limit(r)
		if r.expect(t.Context(), "task", conversation.Limited, want); len(r.requests) != 2 {
			t.Errorf("%d requests", len(r.requests))
		}
		if r.expect(t.Context(), "", conversation.Answered, ""); len(r.ran) != 2 {
			t.Errorf("it ran %q", r.ran)
		}
	}
}

func TestRepeatedFailure(t *testing.T) {
	r := newRig(t, slices.Repeat([]provider.Reply{calls(`test {"a":1,"b":2}`, "read"), calls(`test {"b": 2, "a": 1}`)}, 10)...)
	r.expect(t.Context(), "task", conversation.Failed, `same failing call of "test" 10 times`)
	if len(r.requests) != 10 || !r.tagged(journal.TagToolLoop) || !strings.Contains(r.sent(), "failed 3 times") {
		t.Errorf("%d requests, findings %v, sent %s", len(r.requests), r.facts.Findings, r.sent())
	}
	r = newRig(t, append(slices.Repeat([]provider.Reply{calls("test", "edit")}, 10), answers("done"))...)
	r.expect(t.Context(), "task", conversation.Answered, "")
}

func TestFinishContract(t *testing.T) {
	r := newRig(t, answers("early"), calls("edit"), answers("verified"))
	r.lack, r.tool = "verify first", func(tools.Request) (tools.Result, error) { r.lack = ""; return tools.Result{}, nil }
	if got := r.expect(t.Context(), "task", conversation.Answered, ""); got.Answer != "verified" || !strings.Contains(r.sent(), "verify first") {
		t.Errorf("got %+v", got)
	}
	r = newRig(t, answers("1"), answers("2"), answers("3"), answers("unseen"))
	r.lack = "verify first"
	if got := r.expect(t.Context(), "task", conversation.Unverified, ""); got.Answer != "3" || got.Verification.Failing[0] != r.lack {
		t.Errorf("got %+v", got)
	}
}

func TestRetriesAreReported(t *testing.T) {
	r := newRig(t)
	r.Model.Model = modelFunc(func(_ provider.Request, onDelta func(provider.Delta)) (provider.Reply, error) {
		onDelta(provider.Delta{Text: "void"})
		onDelta(provider.Delta{Retry: &provider.Retry{Attempt: 1, Cause: "529"}})
		return provider.Reply{}, provider.ErrUnavailable
	})
	r.expect(t.Context(), "task", conversation.Failed, "unavailable")
	if len(r.events) != 2 || r.events[1].Type != Retry || !r.tagged(journal.TagProviderTransient) {
		t.Errorf("events %+v, findings %v", r.events, r.facts.Findings)
	}
	r.resume(answers("done")).expect(t.Context(), "", conversation.Answered, "")
}
