package gitconfig

import (
	"slices"
	"strings"
)

// WithoutCredentials drops the settings that hold or fetch a secret, and takes logins out of URLs.
func WithoutCredentials(entries []Entry) (clean []Entry) {
	for _, e := range entries {
		if secretKey(e) {
			continue
		}
		e.Subsection, e.Value = withoutLogins(e.Subsection), withoutLogins(e.Value)
		clean = append(clean, e)
	}
	return clean
}

// ShowsCredentials reports whether a file holds a secret, also in a comment, or cannot be judged.
func ShowsCredentials(data []byte) bool {
	items, err := scan(data)
	if err != nil || withoutLogins(string(data)) != string(data) {
		return true
	}
	pos := 0
	for _, it := range items {
		// People park old settings in comments.
		_, comment, _ := strings.Cut(strings.ReplaceAll(string(data[pos:it.end]), ";", "#"), "#")
		if secretKey(it.Entry) || secretWord(comment) || withoutLogins(it.Value) != it.Value {
			return true
		}
		pos = it.end
	}
	return secretWord(string(data[pos:]))
}

func secretKey(e Entry) bool {
	switch e.Section {
	case "credential", "http", "sendemail", "imap":
		return true
	case "alias":
		return secretWord(e.Value)
	}
	return secretWord(e.Name) || strings.HasSuffix(e.Name, "pass") || e.Name == "proxy" || e.Name == "sshcommand" ||
		strings.HasSuffix(e.Name, "key") && e.Name != "signingkey"
}

func secretWord(s string) bool {
	s = strings.ToLower(s)
	return slices.ContainsFunc([]string{"token", "password", "passwd", "secret", "authorization", "bearer", "oauth", "extraheader"},
		func(word string) bool { return strings.Contains(s, word) })
}

// withoutLogins removes the "user:password@" and the query of each URL in s. An SSH user name is no secret.
func withoutLogins(s string) string {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(s, "://")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		end := strings.IndexAny(rest, " \t\r\n\"")
		if end < 0 {
			end = len(rest)
		}
		url := rest[:end]
		s = rest[end:]
		if at := strings.LastIndexByte(url, '@'); at >= 0 {
			// A password as people paste it may hold a slash; a path may hold an "@".
			login := url[:at]
			if strings.Contains(login, ":") || !strings.Contains(login, "/") && !strings.HasSuffix(before, "ssh") {
				url = url[at+1:]
			}
		}
		url, _, _ = strings.Cut(url, "?")
		b.WriteString("://" + url)
	}
}

// Tracking reports whether e only says which branch of a named remote a branch follows.
// A URL or a path as the remote could start a program, so it does not count.
func Tracking(e Entry) bool {
	if e.Section != "branch" || e.Subsection == "" {
		return false
	}
	switch e.Name {
	case "remote", "pushremote":
		return e.Value == "." || madeOf(e.Value, "-_") && e.Value[0] != '-'
	case "merge":
		return strings.HasPrefix(e.Value, "refs/") && !strings.ContainsAny(e.Value, " \t\r\n:")
	case "rebase":
		return e.Value == "true" || e.Value == "false"
	}
	return false
}

// Inert reports whether e is one of the settings of a new repository, none of which starts a program.
func Inert(e Entry) bool {
	switch e.Key() {
	case "core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase",
		"core.precomposeunicode", "core.symlinks", "core.autocrlf", "extensions.objectformat", "extensions.refstorage",
		"init.defaultbranch", "user.name", "user.email":
		return true
	}
	return Tracking(e)
}

func madeOf(s, punctuation string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+punctuation) == ""
}
