package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"cordon/internal/egress"
	"cordon/internal/testenv/fixture"
	"cordon/internal/testenv/hubtest"
	"cordon/policy"
)

var pinned = Remote{Repository: "some/model", Revision: hubtest.Commit}

// serve starts a hub, and allows it and its storage.
func (l *lab) serve(content files) *hubtest.Hub {
	h := hubtest.Serve(l.write("hub", content))
	l.Cleanup(h.Close)
	l.allow(h.URL, h.StorageURL)
	return h
}

func (l *lab) allow(origins ...string) {
	list := `["` + strings.Join(origins, `", "`) + `"]`
	l.write("home", files{"config.toml": fmt.Sprintf("[network]\nmode = 'allowlist'\nallowed_origins = %s\nprivate_origins = %[1]s\n", list)})
}

func (l *lab) fetch(ctx context.Context, h *hubtest.Hub, name string, r Remote) (Installation, error) {
	load := func() (*policy.Policy, error) {
		return policy.Load(policy.Sources{UserFile: l.dir + "/home/config.toml"})
	}
	p, err := load()
	l.must(err)
	r.Transport, err = egress.New(egress.Options{Policy: p, Reload: load})
	l.must(err)
	defer r.Transport.Close()
	r.Endpoint = h.URL + "/"
	return l.Fetch(ctx, name, r)
}

func TestFetchTakesDataAndNoCode(t *testing.T) {
	l := newLab(t)
	h := l.serve(causal())
	var done, total int64
	l.Progress = func(what string, d, t int64) {
		if what == "downloading" && !strings.Contains(fmt.Sprint(l.said), "apache-2.0") {
			l.Error("the download began before the licence was stated")
		}
		done, total = d, t
	}
	got, err := l.fetch(t.Context(), h, "m", pinned)
	l.must(err)
	l.holds("m", Transformers, causalKept)
	if h.Served() != causalKept || got.Source != (Source{Repository: "some/model", Revision: hubtest.Commit, Licence: "apache-2.0"}) || done != got.Size || total != got.Size {
		t.Errorf("served %s for %+v, and counted %d of %d", h.Served(), got, done, total)
	}

	h.Close()
	if got, err = l.fetch(t.Context(), h, "m", pinned); !got.Reused {
		t.Errorf("without the hub: %+v, %v", got, err)
	}
	_, err = l.fetch(t.Context(), h, "m", Remote{Repository: "some/model", Revision: strings.Repeat("a", 40)})
	fixture.Fails(t, err, "is taken by a model from some/model at "+hubtest.Commit)
}

func TestFetchOfAReleaseTrustsOnlyItsHashes(t *testing.T) {
	release := publish(t)
	for want, change := range map[string]files{
		"tiny.pt is not the file that the authors published": {"tiny.pt": "trank"},
		hlm5Tokenizer + " has the SHA-256":                   {"tokenizers/" + hlm5Tokenizer: "takens"},
	} {
		l := newLab(t)
		h := l.serve(with(release, change))
		_, err := l.fetch(t.Context(), h, "tiny", Remote{})
		if l.refused(err, want); strings.Contains(h.Served(), ".pt") {
			t.Error("the weights were downloaded in vain")
		}
	}
	l := newLab(t)
	got, err := l.fetch(t.Context(), l.serve(release), "tiny", Remote{})
	l.must(err)
	l.holds("tiny", HLM5, hlm5Tokenizer+" tiny.pt")
	if got.Source.Revision != hubtest.Commit || !strings.Contains(fmt.Sprint(l.said), "no commercial use") {
		t.Errorf("%+v, after %q", got, l.said)
	}
}

func TestFetchChecksEachFileAgainstTheListing(t *testing.T) {
	text := func(s string) func(http.ResponseWriter) { return func(w http.ResponseWriter) { fmt.Fprint(w, s) } }
	for _, c := range []struct {
		file, want string
		answer     func(http.ResponseWriter)
	}{
		{"b.safetensors", "has the SHA-256", text("Two")},
		{"b.safetensors", "not of the size", text("tw")},
		{"config.json", "the hash that the hub lists", text("[]")},
		{"b.safetensors", "unexpected EOF", func(w http.ResponseWriter) { w.Header().Set("Content-Length", "3"); fmt.Fprint(w, "t") }},
		{"b.safetensors", "needs a login", func(w http.ResponseWriter) { w.WriteHeader(http.StatusForbidden) }},
		{"b.safetensors", "not of the size", func(w http.ResponseWriter) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, "endless")
			}
		}},
	} {
		l := newLab(t)
		h := l.serve(sharded("b.safetensors"))
		h.Before = func(w http.ResponseWriter, _ *http.Request, file string) bool {
			if file == c.file {
				c.answer(w)
			}
			return file == c.file
		}
		_, err := l.fetch(t.Context(), h, "m", pinned)
		if l.refused(err, c.want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the signature is shown: %v", err)
		}
	}
}

func TestFetchNeedsAGrantForTheRedirect(t *testing.T) {
	l := newLab(t)
	h := l.serve(causal())
	l.allow(h.URL)
	_, err := l.fetch(t.Context(), h, "m", pinned)
	l.refused(err, h.StorageURL, "allowed_origins")
	if !errors.Is(err, egress.ErrRefused) || strings.Contains(err.Error(), "hunter2") || strings.Contains(h.Served(), "safetensors") {
		t.Errorf("%v, after %s", err, h.Served())
	}
}

func TestFetchStopsEarly(t *testing.T) {
	l := newLab(t)
	h := l.serve(causal())
	for want, c := range map[string]struct {
		name   string
		remote Remote
	}{
		"so pin it":              {"hlm5-3b", Remote{}},
		"a branch or a tag":      {"m", Remote{Repository: "some/model", Revision: "main"}},
		"not among the releases": {"m", Remote{}},
		"is reserved":            {"hlm5-1b", pinned},
		"OWNER/NAME":             {"m", Remote{Repository: "../api?x", Revision: hubtest.Commit}},
		"and the revision":       {"m", Remote{Repository: "some/model", Revision: strings.Repeat("a", 40)}},
	} {
		_, err := l.fetch(t.Context(), h, c.name, c.remote)
		l.refused(err, want)
	}
	l.ready = errors.New("no image")
	_, err := l.fetch(t.Context(), h, "m", pinned)
	if l.refused(err, "no image"); h.Served() != "" {
		t.Errorf("%s was downloaded", h.Served())
	}
	fixture.Fails(t, checkSpace(l.dir, 1<<60), "make room")
}

func TestCancelledFetchLeavesNothing(t *testing.T) {
	l := newLab(t)
	h := l.serve(causal())
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	h.Before = func(w http.ResponseWriter, r *http.Request, file string) bool {
		if file != "model.safetensors" {
			return false
		}
		fmt.Fprint(w, "ten")
		w.(http.Flusher).Flush()
		cancel()
		<-r.Context().Done()
		return true
	}
	_, err := l.fetch(ctx, h, "m", pinned)
	l.refused(err, "canceled")
}
