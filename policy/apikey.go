package policy

import (
	"os"
	"strings"
)

// MinSecret is the length below which an API key is a placeholder such as "none". Hiding one would mangle ordinary text.
const MinSecret = 8

// KeyVariable names the variable that holds a provider's API key, or is "" for one that takes none.
func KeyVariable(provider string) string {
	switch provider {
	case Anthropic:
		return "ANTHROPIC_API_KEY"
	case OpenAI:
		return "OPENAI_API_KEY"
	}
	return ""
}

// HoldsKey reports whether a variable is a provider's, or has the key of one in its value.
func HoldsKey(name, value string) bool {
	for _, variable := range []string{KeyVariable(Anthropic), KeyVariable(OpenAI)} {
		if key := strings.TrimSpace(os.Getenv(variable)); name == variable || len(key) >= MinSecret && strings.Contains(value, key) {
			return true
		}
	}
	return false
}
