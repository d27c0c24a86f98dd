// Package shield screens text before a model sees it: for credentials, and for
// phrases that try to give the model orders.
//
// It matches patterns, so it misses what is encoded, split or newly worded. It
// is a net under the sandbox and the policy, and replaces neither.
package shield

import (
	"cmp"
	"slices"
	"strings"

	"cordon/policy"
)

// MaxBytes is the longest text that is scanned. A longer one is incomplete.
const MaxBytes = 4 << 20

// minSecret keeps a stand-in key, such as "ollama" for a local server, from
// withholding every text that has the word.
const minSecret = 12

// Kind is a class of findings.
type Kind string

// The kinds.
const (
	Credential Kind = "credential"
	Injection  Kind = "injection"
	RiskyCode  Kind = "risky_code" // only Review looks for it
	Incomplete Kind = "incomplete"
)

// Finding says where a rule matched. It holds nothing of the text.
type Finding struct {
	Kind Kind   `json:"kind"`
	Rule string `json:"rule"`
	Line int    `json:"line,omitempty"`
}

// Verdict is what to do with a text.
type Verdict struct {
	// Withheld means that the model gets Notice instead of the text.
	Withheld bool `json:"withheld"`
	// Notice is empty for a text without findings. For one that is not
	// withheld it is a warning to show with the text. It never quotes the text.
	Notice   string    `json:"notice,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
}

// Screen applies one policy. It is safe for concurrent use.
type Screen struct {
	policy  policy.Shield
	secrets []string
}

// New returns a Screen. A text that holds one of secrets, the provider keys in
// use, is withheld whatever the policy says. New compiles nothing.
func New(p policy.Shield, secrets ...string) *Screen {
	s := &Screen{policy: p}
	for _, secret := range secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= minSecret {
			s.secrets = append(s.secrets, secret)
		}
	}
	return s
}

// Check judges a text, in time linear in its length.
func (s *Screen) Check(text string) Verdict {
	var v Verdict
	add := func(withhold bool, found ...Finding) {
		v.Findings = append(v.Findings, found...)
		v.Withheld = v.Withheld || withhold && len(found) > 0
	}
	blocks, warns := s.policy.Mode == "block", s.policy.Mode != "off"
	if !warns && !s.policy.BlockCredentials && len(s.secrets) == 0 {
		return v
	}
	readable := plain(text)
	add(true, s.keysInUse(text, readable)...)
	if len(text) <= MaxBytes {
		if s.policy.BlockCredentials {
			add(true, credentials().scan(readable)...)
		}
		if warns {
			add(blocks, injections().scan(readable)...)
		}
	} else if warns || s.policy.BlockCredentials {
		add(blocks || s.policy.BlockCredentials, tooLong)
	}
	v.Notice = notice(v)
	return v
}

// Review lists what any rule finds in a text, whatever a policy would do about it.
func Review(text string) []Finding {
	if len(text) > MaxBytes {
		return []Finding{tooLong}
	}
	text = plain(text)
	found := slices.Concat(credentials().scan(text), injections().scan(text), riskyCode().scan(text))
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return found
}

var tooLong = Finding{Kind: Incomplete, Rule: "size-limit"}

func (s *Screen) keysInUse(forms ...string) []Finding {
	for _, secret := range s.secrets {
		for _, text := range forms {
			if before, _, ok := strings.Cut(text, secret); ok {
				return []Finding{{Credential, "provider-key-in-use", 1 + strings.Count(before, "\n")}}
			}
		}
	}
	return nil
}
