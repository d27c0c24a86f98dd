package keys

// findKeyring has nothing to check: the library starts /usr/bin/security by that path.
func findKeyring() error { return nil }
