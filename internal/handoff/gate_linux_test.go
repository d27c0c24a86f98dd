package handoff

import (
	"bytes"
	"runtime"
	"slices"
	"sync"
	"testing"

	"cordon/internal/testenv"
)

func TestGateSaysWhatMoved(t *testing.T) {
	for script, want := range map[string][]string{
		"touch b; echo x > x.log; echo KEY=1 > .env; mkdir empty; chmod g+w b; git status; git pack-refs --all": nil,

		"cp -p b ../b; echo owt > b; touch -r ../b b": {"file changed: b"},
		"chmod +x b; rm src/a; ln -s b link":          {"file changed: b", "file added: link", "file removed: src/a"},
		`echo x > "$(printf 'a\033\377')"`:            {`file added: a\`},
		"echo x > b; git add b; echo two > b":         {"index entry changed: b"},
		"git checkout -qb other":                      {"branch: main -> other"},
		"git checkout -q --detach":                    {"branch: main -> (none)"},
		"git commit -q --allow-empty -m second":       {"HEAD: "},
		"echo more >> spec.md":                        {"document changed: spec.md", "file changed: spec.md"},
		"rm ../plan.md":                               {"document removed: /"},
		`mv "$PWD" ../old; cp -a ../old "$PWD"`:       {"workspace: "},
		"mv .git ../git; cp -a ../git .git":           {"workspace: "},
	} {
		t.Run(script, func(t *testing.T) {
			s := newSite(t)
			s.sh("echo plan > ../plan.md; echo mine > untracked")
			h := s.create(Spec{Documents: []string{"spec.md", s.root + "/../plan.md"}})
			must(t, h.Reserve(t.Context(), "w"))
			s.sh(script)
			h = s.reopen(h)
			if want != nil {
				d := s.drift(h.Started(t.Context(), "w"), want...)
				h = s.reopen(h)
				s.held(h.Started(t.Context(), "w"), want...)
				must(t, h.Accept(d))
			}
			must(t, s.reopen(h).Started(t.Context(), "w"))
		})
	}
}

func TestAcceptCoversOnlyWhatWasShown(t *testing.T) {
	s := newSite(t)
	h := s.create(Spec{Documents: []string{"spec.md"}})
	basis := h.Info().Basis
	s.sh("git commit -q --allow-empty -m second")
	d := s.drift(h.Gate(t.Context()), "HEAD")
	s.sh("echo other > spec.md")
	if must(t, h.Accept(d)); h.Info().Basis != basis {
		t.Error("the same files have another basis")
	}
	_, err := h.Document(t.Context(), "spec.md")
	s.refused(err, Drifted)

	h = s.reopen(h)
	must(t, h.Accept(s.drift(h.Gate(t.Context()), "document changed", "file changed")))
	h = s.reopen(h)
	must(t, h.Gate(t.Context()))
	text, err := h.Document(t.Context(), "spec.md")
	info := h.Info()
	if must(t, err); string(text) != "other\n" || info.Basis == basis {
		t.Errorf("after the user's word: %q, %+v", text, info)
	}
	var outcomes []Outcome
	for _, d := range info.Decisions {
		outcomes = append(outcomes, d.Outcome)
	}
	if !slices.Equal(outcomes, []Outcome{Passed, Held, Accepted, Held, Accepted}) {
		t.Errorf("the decisions are %q", outcomes)
	}
}

func TestDocumentsMustBeReadable(t *testing.T) {
	s := newSite(t)
	s.sh("echo KEY=1 > .env; echo x > ../outside; ln -s ../outside link")
	for _, name := range []string{"missing.md", ".env", "../outside", "link", "src"} {
		_, err := Create(t.Context(), s.runner(), Spec{Target: Target{Kind: Checkout}, Documents: []string{name}})
		s.refused(err, BadDocument)
	}
}

func TestGateOutsideGit(t *testing.T) {
	s := newSite(t)
	s.sh("rm -rf .git; echo x > closed; chmod 0 closed")
	h := s.create(Spec{})
	must(t, h.Gate(t.Context()))
	key := func(script string) string { s.sh(script); return s.drift(h.Gate(t.Context()), "file changed: b").Key() }
	if first := key("echo x > b"); first != key("touch b") || first == key("echo y > b") {
		t.Error("the key does not follow the content")
	}
}

func TestWaitingWorkersShareALook(t *testing.T) {
	s := newSite(t)
	h := s.create(Spec{})
	must(t, h.Gate(t.Context()))
	h.looking.Lock()
	s.sh("echo x > b") // after the last look, which they must not rely on
	var all sync.WaitGroup
	errs := make(chan error, 20)
	for range cap(errs) {
		all.Go(func() { errs <- h.Gate(t.Context()) })
	}
	testenv.Eventually(t, "all are waiting", func() bool {
		stacks := make([]byte, 1<<20)
		return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("[sync.Mutex.Lock")) >= cap(errs)
	})
	h.looking.Unlock()
	all.Wait()
	for range cap(errs) {
		s.held(<-errs, "file changed: b")
	}
	if looks := h.looks.Load(); looks != 2 {
		t.Errorf("it looked %d times", looks)
	}
}
