// Package agentrun gives the agent its models, tools and saved conversation, for `cordon agent` and `cordon chat` alike.
package agentrun

import (
	"cmp"
	"context"
	"slices"

	"cordon/internal/agent"
	"cordon/internal/checkpoint"
	"cordon/internal/conversation"
	"cordon/internal/egress"
	"cordon/internal/journal"
	"cordon/internal/provider/models"
	"cordon/internal/tools"
	"cordon/internal/tools/files"
	"cordon/internal/tools/notes"
	"cordon/internal/tools/skill"
	"cordon/internal/tools/web"
	"cordon/internal/tools/workbench"
	"cordon/runner"
)

// Options describe a Run. Its models and its mode are those of the Runner's policy, unless it is a Worker.
type Options struct {
	Runner       *runner.Runner // the caller closes it, after the Run
	Conversation *conversation.Conversation
	Stage        string // as KeepStage returns it
	Named        Named
	Task         string // for the record, if policy refuses the model
	Capture      bool
	Skills       skill.Grant
	Extra        []tools.Tool // those that are built on this package
	User         tools.User
	Emit         func(agent.Event)
	Notify       func(string)
	Worker       *Worker
}

// Run is an Agent with all that it keeps open.
type Run struct {
	*agent.Agent
	session   *tools.Session
	providers *models.Providers
	transport *egress.Transport
}

// Open sends none of the conversation yet. The caller settles the Run before it disconnects.
func Open(ctx context.Context, o Options) (_ *Run, err error) {
	s, err := o.Runner.Setting()
	if err != nil {
		return nil, err
	}
	if notice := s.ProjectNotice(); notice != "" {
		o.Notify(notice)
	}
	r, config := &Run{}, models.For(o.Runner, s, o.Notify)
	if r.providers, err = models.New(config); err != nil {
		return nil, err
	}
	if r.transport, err = egress.New(config.Egress); err != nil {
		r.providers.Close()
		return nil, err
	}
	if err = r.open(ctx, o, s); err != nil {
		r.Disconnect()
		return nil, err
	}
	return r, nil
}

func (r *Run) open(ctx context.Context, o Options, s *runner.Setting) error {
	p, c := s.Policy, o.Conversation
	skills, err := skill.Tools(ctx, s, o.Skills, o.Notify, r.providers.Secrets()...)
	if err != nil {
		return err
	}
	vet := func(m *models.Model, fast bool) error { return keepServers(c, m, fast, o.Named) }
	main, fast, err := agent.OpenNamed(ctx, r.providers, o.Worker.model(), p.Agent.FastModel, vet)
	if runner.IsRefusal(err) {
		op := runner.HostOperation{Kind: journal.KindAgent, Args: []string{cmp.Or(o.Worker.model(), p.Agent.Model), o.Task}, Refusal: err, Facts: journal.Facts{Session: c.Session}}
		return o.Runner.Record(ctx, s, op, nil)
	} else if err != nil {
		return err
	}
	r.Agent, r.session, err = agent.Open(ctx, o.Worker.narrow(agent.Options{
		Runner: o.Runner, Conversation: c, Model: main, Fast: fast, Mode: tools.Mode(p.Agent.Mode), Stage: o.Stage,
		User: o.User, Secrets: r.providers.Secrets(), Capture: o.Capture, Emit: o.Emit, Notify: o.Notify,
		Tools: slices.Concat(tools.Steps(), files.All(), web.Tools(r.transport), workbench.Tools(p), notes.Tools(p), skills, o.Extra,
			[]tools.Tool{tools.AskUser(), files.Artifact()}),
	}))
	return err
}

// Disconnect closes the models and the web tools' connections.
func (r *Run) Disconnect() {
	r.transport.Close()
	r.providers.Close()
}

// Stage is the id of the stage that the Run works in, or "".
func (r *Run) Stage() string { return r.session.State().Stage }

// EndWork ends the box. It returns the id of the checkpoint that undoes the Run's changes, or "" if there were none.
// Notes can still be taken until Disconnect.
func (r *Run) EndWork() (undo string, err error) { return r.session.Close() }

// Close is EndWork and Disconnect.
func (r *Run) Close() (undo string, err error) {
	defer r.Disconnect()
	return r.EndWork()
}

// Checkpoints lists those of the sessions that are not undone, newest first.
func Checkpoints(r *runner.Runner, sessions ...string) (ids []string) {
	store, err := checkpoint.StoreOf(r)
	if err != nil {
		return nil
	}
	infos, _ := store.List() // `cordon checkpoint list` reports a damaged one
	for _, info := range infos {
		if slices.Contains(sessions, info.Session) && info.State != checkpoint.Undone {
			ids = append(ids, info.ID)
		}
	}
	return ids
}
