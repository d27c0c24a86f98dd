package approvals

import (
	"regexp"
	"sync"

	"cordon/internal/shield"
	"cordon/policy"
)

// harmless is what looks like a login and is none: the account that Git hosts share, an image's digest, and a package's scope.
var harmless = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)(?:^|[\s=]|ssh://)git@|@sha256:|/@`)
})

// risky finds the places where secrets go, since Shield knows only those that look like one.
var risky = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)://[^\s/]*@|://\S*[?#]\S|[\w%]:[^\s/@][^\s@]*@\w`)
})

// pair finds a secret by its name: in a variable, in JSON, after a flag or in a header.
var pair = sync.OnceValue(func() *regexp.Regexp {
	const name = `(?:passw(?:or)?d|_pass|token|secret|credentials?|(?:api|access)[_-]?key)`
	return regexp.MustCompile(`(?i)` + name + `(?:(?:=|": *")\S|: *\S{16})|--` + name + ` +\S|authorization: *(?:bearer|basic) `)
})

// screen refuses a text that may hold a secret, whatever Shield's policy is. Its error quotes nothing.
func screen(what, text string) error {
	if found := shield.New(policy.Shield{Mode: "off", BlockCredentials: true}).Check(text).Findings; len(found) > 0 {
		return ErrSecret.Errorf("%s seems to hold a credential (%s), so nothing was stored; leave it out", what, found[0].Rule)
	} else if pair().MatchString(text) || risky().MatchString(harmless().ReplaceAllLiteralString(text, " ")) {
		return ErrSecret.Errorf("%s has a login, a password, or a URL's query or fragment, so nothing was stored; leave that part out", what)
	}
	return nil
}
