package main

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestInterruptLeavesChecksUnmeasured(t *testing.T) {
	u := newUser(t).prepared()
	u.sh(`printf '#!/bin/sh\ntrap "exit 0" TERM INT; touch ready; sleep 600 & wait' > wait.sh; chmod +x wait.sh
		cordon verifiers add -y first -- true; cordon verifiers add -y slow -- ./wait.sh; cordon verifiers add -y last -- touch ran`)
	r := u.start("verify", "--json")
	must(t, r.Process.Signal(syscall.SIGINT))
	u.ends(r, 3, "cancelled")
	if got := u.outcomes(); !slices.Equal(got, []string{"cancelled", "cancelled", "succeeded"}) || u.exists("ran") || strings.Count(r.said.String(), "NOT MEASURED") != 2 {
		t.Errorf("got %v:\n%s", got, &r.said)
	}
}

func TestCatalogChangeIsConfirmedAtATerminal(t *testing.T) {
	term := newTerminal(t)
	term.press("cordon verifiers add a -- true\n", `+command = ["true"]`, "[y/N]")
	if term.press("n\n", "nothing was written", "host> "); term.exists(".cordon") {
		t.Error("it wrote after a no")
	}
	term.press("cordon verifiers add a --json -- true >/dev/null\n", `+command = ["true"]`, "[y/N]")
	term.press("y\n", "wrote", "host> ")
	term.press("cordon verify\n", "PASS a", "host> ")

	term.press("cordon verifiers rename a b\n", "[y/N]")
	term.sh("echo '# mine' >> .cordon/verifiers.toml")
	term.press("y\n", "has changed since the preview", "host> ")
	term.expect("grep -c -e '# mine' -e 'id = \"a\"' .cordon/verifiers.toml", "2\n")
}
