package hlmbridge_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv/fixture"
)

func TestLockDiesWithItsProcess(t *testing.T) {
	if dir := os.Getenv("HOLD_WORKBENCH"); dir != "" {
		turn, err := at(t, dir, imageA).Lock(t.Context(), hlmbridge.Refuse)
		fixture.Must(t, err)
		defer turn.Close()
		draft, err := turn.Draft()
		fixture.Must(t, err)
		fmt.Println(draft.Output)
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	s := newSite(t)
	p := s.preview("a")
	holder := exec.Command(os.Args[0], "-test.run=^TestLockDiesWithItsProcess$")
	holder.Env = append(os.Environ(), "HOLD_WORKBENCH="+s.dir)
	stdin, _ := holder.StdinPipe()
	defer stdin.Close()
	stdout, _ := holder.StdoutPipe()
	fixture.Must(t, holder.Start())
	left, err := bufio.NewReader(stdout).ReadString('\n')
	left = strings.TrimSpace(left)
	fixture.Must(t, err)
	s.write(left+"/half", "x")
	s.refuses(hlmbridge.Apply, p.ID, "another energy operation is running")

	s.Notify = func(string) { _ = holder.Process.Kill() }
	turn, err := s.Lock(t.Context(), hlmbridge.Wait)
	fixture.Must(t, err)
	if _, err := os.Stat(left); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("its draft: %v", err)
	}
	turn.Close()
	_ = holder.Wait()
	s.do(hlmbridge.Apply, p.ID)
}

func TestOnlyPlainOutputIsSealed(t *testing.T) {
	s := newSite(t)
	turn, err := s.Lock(t.Context(), hlmbridge.Refuse)
	fixture.Must(t, err)
	draft, err := turn.Draft()
	fixture.Must(t, errors.Join(err, os.Symlink(s.dir+"/p/model", draft.Output+"/link")))
	for _, name := range []string{"link", "missing"} {
		_, err = draft.Seal(t.Context(), hlmbridge.Record{}, name)
		fixture.Fails(t, err, "did not write "+name)
	}
	turn.Close()
	if left, _ := filepath.Glob(s.stored() + "/*"); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestDiscardSparesWhatIsApplied(t *testing.T) {
	s := newSite(t)
	kept, named := s.preview("a"), s.preview("b")
	s.do(hlmbridge.Apply, kept.ID)
	for i := range hlmbridge.MaxUnapplied - 1 {
		fixture.Must(t, os.Mkdir(fmt.Sprintf("%s/proposals/%024d", s.stored(), i), 0o700))
	}
	_, err := s.tryPreview("c")
	fixture.Fails(t, err, "is the limit", "cordon energy discard")
	_, err = s.Discard(t.Context(), []string{named.ID, kept.ID})
	fixture.Fails(t, err, "nothing was discarded")
	_, err = s.Discard(t.Context(), []string{named.ID, named.ID[:10]})
	fixture.Must(t, err)
	s.preview("c")
	done, err := s.Discard(t.Context(), nil)
	if left := s.status().Proposals; err != nil || len(done.IDs) != hlmbridge.MaxUnapplied || len(left) != 1 || left[0].Standing != hlmbridge.StandingActive {
		t.Errorf("discarded %d, left %v: %v", len(done.IDs), left, err)
	}
}

func TestStateKeepsTheLastEventsAndRefusesOtherFormats(t *testing.T) {
	s := newSite(t)
	p := s.preview("a")
	events, _ := json.Marshal(append([]hlmbridge.Event{{Subject: "oldest"}}, make([]hlmbridge.Event, 499)...))
	s.write(s.stored()+"/state.json", `{"version": 1, "events": `+string(events)+`}`)
	s.do(hlmbridge.Apply, p.ID)
	if got := s.status().Events; len(got) != 500 || got[0].Subject != "" || got[499].Active != p.ID {
		t.Errorf("%d events, from %v to %v", len(got), got[0], got[len(got)-1])
	}
	for text, phrase := range map[string]string{`{"version": 2, "events": 1}`: "upgrade Cordon", `{"version": 1, "eve`: "is damaged", `{}`: "no version"} {
		s.write(s.stored()+"/state.json", text)
		_, err := s.Activate(t.Context(), hlmbridge.Restore, p.ID)
		if fixture.Fails(t, err, phrase); s.read(s.stored()+"/state.json") != text {
			t.Error("the state was rewritten")
		}
	}
}
