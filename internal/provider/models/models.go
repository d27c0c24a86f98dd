// Package models opens a model by its name, under a workspace's policy.
//
//	providers, err := models.New(models.For(r, setting, notify))
//	defer providers.Close()
//	name, err := providers.Choose()
//	model, err := providers.Open(ctx, name)
//	reply, err := model.Complete(ctx, request, onDelta)
package models

import (
	"fmt"
	"time"

	"cordon/internal/egress"
	"cordon/internal/home"
	"cordon/internal/provider/keys"
	"cordon/internal/release"
	"cordon/policy"
	"cordon/runner"
)

// How long a server may send nothing. One at hand may have to load a model and read a long prompt on a CPU.
const (
	hostedSilence = 10 * time.Minute
	localSilence  = 30 * time.Minute
)

// Config is what Providers work with.
type Config struct {
	Home   home.Home
	Egress egress.Options
	Notify func(notice string)
}

// For returns the Config for a runner's setting.
func For(r *runner.Runner, s *runner.Setting, notify func(notice string)) Config {
	return Config{Home: s.Home, Notify: notify, Egress: egress.Options{
		Policy: s.Policy, Reload: func() (*policy.Policy, error) { return r.Reload(s) }, UserAgent: "cordon/" + release.Version,
	}}
}

// Providers reaches the providers that policy allows. It is safe for concurrent use.
type Providers struct {
	Keys *keys.Store

	policy        *policy.Policy
	notify        func(string)
	hosted, local *egress.Transport
	dump          *dump // nil unless the user asked for it
}

// New returns Providers, which the caller closes. It contacts nothing.
func New(c Config) (_ *Providers, err error) {
	p := &Providers{Keys: &keys.Store{Home: c.Home}, policy: c.Egress.Policy, notify: c.Notify}
	if p.notify == nil {
		p.notify = func(string) {}
	}
	p.dump = newDump(c.Home, p.Keys.Redact, p.notify)
	transport := func(silence time.Duration) (*egress.Transport, error) {
		options := c.Egress
		if options.Silence == 0 {
			options.Silence = silence
		}
		return egress.New(options)
	}
	if p.hosted, err = transport(hostedSilence); err != nil {
		return nil, err
	}
	if p.local, err = transport(localSilence); err != nil {
		p.hosted.Close()
		return nil, err
	}
	return p, nil
}

// Close ends the requests in flight.
func (p *Providers) Close() {
	p.hosted.Close()
	p.local.Close()
}

// Secrets returns the keys that must be kept out of what a model sees and what is saved:
// those in the environment, and those of the models opened so far.
func (p *Providers) Secrets() []string { return p.Keys.Values() }

// fallbacks are the models that allow_hosted_fallback may pick, in order.
var fallbacks = []string{"anthropic/claude-sonnet-5-5", "openai/gpt-5.4"}

// Choose returns the name of the model that policy and flags give. With none, it picks a hosted one only if
// network.allow_hosted_fallback says so, and tells the user. It contacts nothing.
func (p *Providers) Choose() (string, error) {
	if name := p.policy.Agent.Model; name != "" {
		return name, nil
	}
	const fix = "name one with --model PROVIDER/NAME, or with model under [agent] in your config.toml; `cordon models` lists them"
	if !p.policy.Network.AllowHostedFallback {
		return "", fmt.Errorf("no model is chosen; %s", fix)
	}
	for _, name := range fallbacks {
		provider, _, _ := policy.SplitModel(name)
		if e, err := p.Endpoint(provider); err == nil && e.own && p.Allows(e) && p.HasKey(e) {
			p.notify(fmt.Sprintf("no model is chosen, so the conversation goes to %s, as network.allow_hosted_fallback permits", name))
			return name, nil
		}
	}
	return "", fmt.Errorf("no model is chosen, and no hosted provider that policy allows has a key; %s", fix)
}
