// Package apparmor writes the profile that Cordon needs where AppArmor restricts user namespaces, as on Ubuntu 24.04.
//
// The profile confines nothing. It names the programs that make a box, so that they keep the capabilities of
// their user namespace; cordon-init inherits it. Parsers before AppArmor 4.0 reject it.
package apparmor

import (
	"fmt"
	"strings"
)

// Profile is the profile for the programs in dir, which must be their real directory and no link to it.
func Profile(dir string) string {
	profile := "# Lets Cordon make user namespaces. It confines nothing.\nabi <abi/4.0>,\ninclude <tunables/global>\n"
	for _, name := range []string{"cordon", "cordon-extra"} {
		profile += fmt.Sprintf("\nprofile %s \"%s/%[1]s\" flags=(unconfined) {\n  userns,\n\n  include if exists <local/%[1]s>\n}\n", name, literal(dir))
	}
	return profile
}

// literal keeps a path from being read as a pattern, and from acting on the terminal that shows it.
func literal(path string) string {
	var b strings.Builder
	for _, c := range []byte(path) {
		switch {
		case strings.IndexByte(`\"*?[]{}^`, c) >= 0:
			b.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&b, `\x%02x`, c)
		default:
			b.WriteByte(c)
		}
	}
	return b.String()
}
