package models_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cordon/internal/egress"
	"cordon/internal/home"
	"cordon/internal/provider"
	"cordon/internal/provider/models"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

type (
	reply = providertest.Reply
	call  = providertest.Call
)

const testKey = "sk-test-0123456789abcdef"

// site is a user whose every connection, whatever its address, ends at one scripted server.
type site struct {
	*providertest.Server
	t               testing.TB
	dir             string
	config, managed string
	trusted         bool // whether policy names the server's authority
	silence         time.Duration
	handler         http.Handler
	dialled         []string
	notices         []string
}

func newSite(t testing.TB, replies ...reply) *site {
	for _, name := range []string{"OPENAI_BASE_URL", "OLLAMA_HOST", "CORDON_PROVIDER_DUMP"} {
		t.Setenv(name, "")
	}
	t.Setenv("ANTHROPIC_API_KEY", testKey)
	t.Setenv("OPENAI_API_KEY", testKey)
	s := &site{Server: providertest.New(replies...), t: t, dir: t.TempDir(), trusted: true}
	s.handler = s.Server
	return s
}

func (s *site) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	fixture.Must(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *site) listen() (plain, secure, authority string) {
	config, bundle, err := providertest.Hosted()
	fixture.Must(s.t, err)
	first, second := httptest.NewServer(s.handler), httptest.NewUnstartedServer(s.handler)
	second.TLS = config
	second.Config.ErrorLog = log.New(io.Discard, "", 0)
	second.StartTLS()
	s.t.Cleanup(first.Close)
	s.t.Cleanup(second.Close)
	return first.Listener.Addr().String(), second.Listener.Addr().String(), s.write("ca.pem", bundle)
}

func (s *site) providers() *models.Providers {
	s.t.Helper()
	plain, secure, authority := s.listen()
	config := s.config
	if s.trusted {
		config = fmt.Sprintf("network.ca_bundle = %q\n%s", authority, config)
	}
	sources := policy.Sources{UserFile: s.write("config.toml", config), ManagedFile: s.write("managed.toml", s.managed)}
	loaded, err := policy.Load(sources)
	fixture.Must(s.t, err)
	h, err := home.At(filepath.Join(s.dir, "home"))
	fixture.Must(s.t, err)
	p, err := models.New(models.Config{Home: h, Notify: func(notice string) { s.notices = append(s.notices, notice) }, Egress: egress.Options{
		Policy: loaded, Reload: func() (*policy.Policy, error) { return policy.Load(sources) }, Silence: s.silence,
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			if s.dialled = append(s.dialled, to.String()); to.Port() == 443 {
				return net.Dial("tcp", secure)
			}
			return net.Dial("tcp", plain)
		},
	}})
	fixture.Must(s.t, err)
	s.t.Cleanup(p.Close)
	return p
}

func (s *site) open(name string) *models.Model {
	s.t.Helper()
	m, err := s.providers().Open(s.t.Context(), name)
	fixture.Must(s.t, err)
	return m
}

// turn is the outcome of one request.
type turn struct {
	provider.Reply
	err      error
	streamed []string // since the last retry
	retries  []provider.Retry
}

func question(text string) provider.Request {
	return provider.Request{
		System: "Be brief.", Messages: []provider.Message{{Role: provider.User, Text: text}},
		Tools: []provider.ToolSpec{{Name: "shell", Description: "Runs a command", Schema: json.RawMessage(`{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}`)}},
	}
}

func complete(ctx context.Context, m provider.Model, req provider.Request) (t turn) {
	t.Reply, t.err = m.Complete(ctx, req, func(d provider.Delta) {
		if d.Retry != nil {
			t.streamed, t.retries = nil, append(t.retries, *d.Retry)
		} else {
			t.streamed = append(t.streamed, d.Text)
		}
	})
	return t
}

// ask opens a model and makes one request, and gives the error of either.
func (s *site) ask(name string) turn {
	m, err := s.providers().Open(s.t.Context(), name)
	if err != nil {
		return turn{err: err}
	}
	return complete(s.t.Context(), m, question("Hello"))
}

func eachProvider(t *testing.T, test func(t *testing.T, model string)) {
	for _, name := range models.Names {
		t.Run(name, func(t *testing.T) { test(t, name+"/scripted") })
	}
}

// equal compares printed forms, so that a table can spell any value as text.
func equal(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s is %.900s; want %v", what, fmt.Sprint(got), want)
	}
}

func mentions(t testing.TB, subject any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(subject); !strings.Contains(text, part) {
			t.Fatalf("%.2000s\nlacks %s", text, part)
		}
	}
}

func lacks(t testing.TB, subject any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(subject); strings.Contains(text, part) {
			t.Fatalf("%.2000s\nholds %s", text, part)
		}
	}
}
