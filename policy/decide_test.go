package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cordon/policy"
)

func guarded(t testing.TB) *policy.Policy {
	return newSite(t).managed(rule("deny", "git push") + rule("ask", "npm publish")).
		user(rule("allow", "git push") + rule("allow", "go test") + rule("deny", "curl")).load()
}

func script(text string) []string { return []string{"sh", "-c", text} }

func TestCommandLines(t *testing.T) {
	p := guarded(t)
	for want, lines := range map[policy.Verdict][]string{
		policy.Deny: {
			"git push", "/usr/bin/git push origin", "git -C . push", "git -c a=b --no-pager --git-dir=x push", "git --new x push",
			"env -i -u A B=1 git push", "env - git push", "env -uA -- git push", "nice -n 5 git push", "nice -10 nohup git push",
			"timeout -k 1 --signal=INT 5 git push", "time -f %e git push", "xargs -0n1 git push", "command -p git push", "exec -a x curl",
			"sudo -u me A=1 curl", "setsid -fw curl", "stdbuf -oL -e 0 curl", "busybox env curl", "find . -exec curl {} ;",
			"bash -lc curl", "dash -ec curl", "zsh -c curl", "bash --norc -eo pipefail -c curl", "sh -c -e -- curl", "eval git push",
		},
		policy.Ask: {
			"npm publish", "npm --prefix x publish", "npm --silent publish", "npm -- publish", "npm +next publish",
			"git -c alias.x=push x", "git -c Alias.x=!curl x", "git --config-env=alias.x=V x", "xargs git", "xargs -I % git %", "xargs env",
			"xargs sh -c", "timeout --new 1 2 curl", "env -S git push2", "sudo -s",
		},
		policy.Allow: {
			"git status", "git commit -m push", "git --no-pager commit -m push", "git -C push status", "git stash push", "git -c a=b log",
			"git pushy", "gitk push", "echo git push", "npm run publish", "npm --tag=x run publish", "command -v curl", "env", "timeout 5",
			"xargs rm", "xargs git add", "xargs -I % git add %", "bash", "bash -i", "sh build.sh -c curl", "sh -c true curl", "git", "",
		},
	} {
		for _, line := range lines {
			if d := p.Decide(strings.Fields(line)); d.Verdict != want {
				t.Errorf("%s: %s (%s); want %s", line, d.Verdict, d.Reason, want)
			}
		}
	}
}

func TestScripts(t *testing.T) {
	p := guarded(t)
	for want, scripts := range map[policy.Verdict][]string{
		policy.Deny: {
			"go test && git push", "npm publish; git push", "true | curl", "X=1 git push 2>&1", ">log git push &", "(curl)", "! curl",
			"echo $(git push)", "echo \"`curl`\"", "X=$(curl)", "export X=$(curl)", "cat <(curl)", "cat >$(curl)", "echo ${X:-$(curl)}",
			"cat <<E; true\n$(curl)\nE", "f() { curl; }", "for x in a; do curl; done", "time git push", "trap 'git push' EXIT",
			`'git' "pu"sh`, `g\it pus\h`, "git $'push'", "git pu\\\nsh", `eval "git push"`, `bash -c 'sh -c "git push"'`, "env -S 'git push'",
			`git -C "$dir" push`, `git push "$remote"`, `"$HOME/bin/git" push`, "~/bin/curl", `sh -c "git push $remote"`, "$X; curl", "curl\n(",
		},
		policy.Ask: {
			"$CMD", `"$CMD" x`, "$(which git) push", "git $X", `git "$X"`, `git "pu$X"`, "git pu*", "git p[u]sh", "git {push,origin}",
			`git $'\x70ush'`, "git -C $dir status", `git -C "$@"`, `git -c "$setting" x`, "/usr/bin/cur?", `eval "$X"`, `sh -c "$X"`, `sh "$X" y`,
			"echo x | sh", "sh -s a <<E\nx\nE", "if true", "echo 'open", "env X=$Y true", "timeout $T true", "nice -n $N true", "alias g=git",
			"xargs -I{} sh -c 'echo {}'", `xargs -I "$P" git x`, `g() { git "$@"; }`, `find . -exec {} \;`,
		},
		policy.Allow: {
			"", "# git push", "echo 'git push'", `echo "$X" $Y *`, `git commit -m "$message"`, "git add *.go $FILES", `git -C "$dir" status`,
			`git "log$X"`, "cat <<'E'\n$(curl)\nE", "[ -f x ] && make", `env X="$Y" true`, `timeout "$T" true`, `"$HOME/bin/tool" push`,
			"sh build.sh", "bash --version", "trap - EXIT", `find . -exec rm {} +`, `git '$X'`, `git \*`,
		},
	} {
		for _, text := range scripts {
			if d := p.Decide(script(text)); d.Verdict != want {
				t.Errorf("%s: %s (%s); want %s", text, d.Verdict, d.Reason, want)
			}
		}
	}
}

func TestOptionsInRules(t *testing.T) {
	s := newSite(t)
	for words, cases := range map[string]map[string]policy.Verdict{
		"git push --force": {
			"git push origin --force": policy.Deny, "git push --force=1": policy.Deny, "git push --forc": policy.Ask, `git push "$X"`: policy.Ask,
			"git push --force-with-lease": policy.Allow, "git fetch --force": policy.Allow, `git push origin "v$X"`: policy.Allow, `git push "--repo=$X"`: policy.Allow,
		},
		"rm -rf /": {
			"rm -fr /": policy.Deny, "rm -r a / -vf": policy.Deny, `rm -rf "$X"`: policy.Ask, `rm "-r$X" /`: policy.Ask,
			"rm -r /": policy.Allow, "rm -rf build": policy.Allow,
		},
		"kubectl delete --namespace=prod": {
			"kubectl --namespace prod delete": policy.Deny, `kubectl delete "--namespace=$X"`: policy.Ask, "kubectl delete --namespace dev prod": policy.Allow,
		},
		"kubectl delete --namespace prod": {"kubectl delete --namespace=prod": policy.Deny, `kubectl delete "--namespace=$X"`: policy.Ask},
		"find -delete":                    {"find . -delete": policy.Deny, "find . -depth -ls": policy.Allow},
		"/usr/bin/gh repo delete":         {"gh repo -R x delete": policy.Deny, "gh delete repo": policy.Allow},
		"sudo":                            {"env sudo ls": policy.Deny},
	} {
		p := s.user(rule("deny", words)).load()
		for text, want := range cases {
			if d := p.Decide(script(text)); d.Verdict != want {
				t.Errorf("deny %s; %s: %s (%s); want %s", words, text, d.Verdict, d.Reason, want)
			}
		}
	}
}

func TestAllowRulesMustCoverEveryCommand(t *testing.T) {
	p := newSite(t).user(rule("allow", "go test")).load()
	for text, matched := range map[string]bool{
		"X=1 go test 2>&1": true, "timeout 5 go test ./... && go test -race": true,
		"go test; rm x": false, "go test $(rm x)": false, "go -C test run": false, "go test; $X": false, "go test\n(": false, "go $X": false,
	} {
		d := p.Decide(script(text))
		equal(t, text, []any{d.Verdict, d.Matched}, []any{policy.Allow, matched})
	}
}

func TestDecisionExplainsItself(t *testing.T) {
	p := guarded(t)
	d := p.Decide(script("make && env A=1 git -C . push"))
	mentions(t, d.Reason, `deny "git push"`, "policy.d/0.toml:1", `"git -C . push"`)
	equal(t, "matched", d.Matched, true)
	equal(t, "commands", fmt.Sprintf("%q", d.Commands[1:]), `[["make"] ["env" "A=1" "git" "-C" "." "push"] ["git" "-C" "." "push"]]`)

	d = p.Decide(script("$CC main.c"))
	mentions(t, d.Reason, `"$CC main.c"`, "at run time", "policy.d/0.toml:1")
	equal(t, "matched", d.Matched, false)

	d = newSite(t).load().Decide(script("$CC ("))
	equal(t, "decision without rules", []any{d.Verdict, d.Matched, len(d.Commands)}, "[allow false 1]")
}

func TestHugeCommandsStayBounded(t *testing.T) {
	p := guarded(t)
	const n = 30_000
	for want, lines := range map[policy.Verdict][][]string{
		policy.Ask: {
			strings.Fields(strings.Repeat("env ", n) + "curl"),
			script(strings.Repeat("eval ", n) + "curl"),
			script(strings.Repeat("(", n)),
			script(strings.Repeat("$(", n) + strings.Repeat(")", n)),
			script(strings.Repeat(`eval "$(`, 200) + strings.Repeat(`)"`, 200)),
			script(strings.Repeat("true;", 2*n)),
		},
		policy.Deny: {
			strings.Fields("git " + strings.Repeat("-x y ", n) + "push"),
			script(strings.Repeat("true|", 5000) + "curl"),
			script("echo " + strings.Repeat("{a,b}", n) + ";curl"),
		},
	} {
		for _, argv := range lines {
			start := time.Now()
			if d, took := p.Decide(argv), time.Since(start); d.Verdict != want || took > 5*time.Second {
				t.Errorf("%.40q: %s after %v; want %s", strings.Join(argv, " "), d.Verdict, took, want)
			}
		}
	}
}
