package testenv

import (
	"flag"
	"testing"
)

// Seeded runs the tests with repeatable properties. Pass -rapid.seed and -rapid.checks to explore.
func Seeded(m *testing.M) int {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "400", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	return m.Run()
}
