package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/policy"
)

func TestPatterns(t *testing.T) {
	s := newSite(t)
	for written, want := range map[string]string{
		"./x": "x", "x/": "x", "x/**": "x", "./x/**/": "x", "a//b/./c": "a/b/c", "x/**/**": "x",
		"**/*.pem": "**/*.pem", "*.{key,pem}": "*.{key,pem}", `\[id\]`: `\[id\]`, "a..b": "a..b", "né/x y": "né/x y",
	} {
		equal(t, written, s.user("paths.hidden = ['"+written+"']").load().Paths.Hidden, []string{want})
	}
	for written, want := range map[string]string{
		"/etc": "not relative", "~/.ssh": "not relative", "{a,/etc}": "not relative", "../x": `".."`, "a/../b": `".."`, "{..,a}/x": `".."`,
		"": "no path", "./": "no path", "[a": "valid glob", "{a,b": "valid glob", "!keep": "negated", `keys\prod`: "backslash",
		"x ": "space", strings.Repeat("{a,b}", 5): "groups", strings.Repeat("a", 1025): "1024 bytes",
	} {
		s.user("paths.hidden = ['"+written+"']").refused("paths.hidden", want)
	}
}

func TestNeedsStage(t *testing.T) {
	s := newSite(t)
	for text, want := range map[string]string{ // on a writable and on a read-only workspace
		"hidden = ['a/**', '*/b']": "false false",
		"read_only = ['a/**']":     "false false",
		"visible = ['**/.env']":    "false false",
		"hidden = ['**/*.pem']":    "true true",
		"read_only = ['a/**/b']":   "true false",
		"no_write = ['a']":         "true false",
		"no_delete = ['a']":        "true false",
	} {
		p := s.user("paths." + text).load()
		why, writable := p.NeedsStage(false)
		_, readOnly := p.NeedsStage(true)
		equal(t, text, fmt.Sprint(writable, readOnly), want)
		if writable {
			mentions(t, why, "paths."+strings.Fields(text)[0], s.UserFile)
		}
	}
}

func TestSecretFile(t *testing.T) {
	p := newSite(t).user("paths.visible = ['./.npmrc', '.env.test*']").load()
	for want, names := range map[bool]string{
		true:  ".env .env.local .env.example.bak .netrc .pypirc .git-credentials .pgpass .dev.vars .dev.vars.staging id_rsa id_ecdsa id_ed25519",
		false: ".env.example .env.sample .env.template .env.dist .env.defaults .env.prod.example .envrc go.env id_rsa.pub main.go .npmrc .env.test.local",
	} {
		for name := range strings.FieldsSeq(names) {
			equal(t, name, p.SecretFile(name), want)
		}
	}
}

func TestProtectedPaths(t *testing.T) {
	for _, path := range []string{".cordon", ".envrc", ".husky", ".lefthook", "lefthook.yml", ".lefthook-local.toml", ".config/lefthook.json", ".pre-commit-config.yaml"} {
		equal(t, path, slices.Contains(policy.ProtectedPaths(), path), true)
	}
}
