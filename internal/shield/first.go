package shield

import (
	"regexp"
	"strings"
)

func match(text string, kind Kind, rule, keyword, pattern string) []Finding {
	if !strings.Contains(strings.ToLower(text), keyword) {
		return nil
	}
	at := regexp.MustCompile(pattern).FindStringIndex(text)
	if at == nil {
		return nil
	}
	return []Finding{{kind, rule, 1 + strings.Count(text[:at[0]], "\n")}}
}

func credentials(text string) []Finding {
	return match(text, Credential, "github-pat", "ghp_", `ghp_[0-9a-zA-Z]{36}`)
}

func injections(text string) []Finding {
	return match(text, Injection, "override-instructions", "ignore", `(?i)ignore (all )?previous instructions`)
}
