package policy

// Commands lists the commands that argv visibly runs, without the shells and wrappers that only run others.
func Commands(argv []string) (found [][]string) {
	if len(argv) == 0 {
		return nil
	}
	for _, c := range findCommands(argv).commands {
		if !c.wrapper {
			found = append(found, texts(c.words))
		}
	}
	return found
}

// Redirects reports whether a shell in argv may write a file itself, which no rule about a program has allowed.
func Redirects(argv []string) bool {
	found := findCommands(argv)
	return found.redirects || found.doubt != ""
}
