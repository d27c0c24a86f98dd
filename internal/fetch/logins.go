package fetch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/git-lfs/go-netrc/netrc"

	"cordon/internal/egress"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/policy"
)

const maxNetrc = 1 << 20

// logins holds the user's netrc entries for the registries that a policy file names.
type logins struct {
	file     string
	named    []string
	machines *netrc.Netrc // nil without a usable file
}

// readLogins returns usable logins, with none in them, also with an error: many registries need none.
func readLogins(p *policy.Policy, workspace string) (logins, error) {
	l := logins{file: cmp.Or(os.Getenv("NETRC"), os.Getenv("HOME")+"/.netrc")}
	for key, registries := range map[string][]string{
		"network.go_registries": p.Registries.Go, "network.npm_registries": p.Registries.NPM, "network.python_registries": p.Registries.Python,
	} {
		if p.Setting(key).Layer != policy.LayerDefault {
			l.named = append(l.named, registries...)
		}
	}
	if len(l.named) == 0 {
		return l, nil
	}
	if inside, err := linkpath.Enters(workspace, l.file); err != nil {
		return l, fmt.Errorf("%w; name the file by an absolute path in NETRC", err)
	} else if inside != "" {
		return l, fmt.Errorf("a step could change %s; keep it outside the workspace", l.file)
	}
	data, err := rootfile.ReadPath(l.file, maxNetrc)
	if rootfile.Absent(err) {
		return l, nil
	} else if err != nil {
		return l, fmt.Errorf("%w; make it a file that you can read", err)
	}
	machines, err := netrc.Parse(bytes.NewReader(data))
	if err != nil {
		where := l.file // the parser's own words may quote a password
		if syntax, ok := errors.AsType[*netrc.Error](err); ok {
			where += fmt.Sprint(":", syntax.LineNum)
		}
		return l, fmt.Errorf("%s is malformed; write each entry as `machine HOST login NAME password TOKEN`, with any `default` last", where)
	}
	l.machines = machines
	return l, nil
}

// client returns the Client for a registry, with the login for its host and port, or else for its host.
func (l logins) client(t *egress.Transport, registry string) *egress.Client {
	client := t.Downloads(registry)
	u, err := url.Parse(registry)
	if err != nil || l.machines == nil || !slices.Contains(l.named, registry) {
		return client
	}
	for _, name := range []string{u.Host, u.Hostname()} {
		// The default entry is for any host, and so says nothing about trusting this one.
		if m := l.machines.FindMachine(name, ""); m != nil && !m.IsDefault() && m.Login+m.Password != "" {
			return client.WithPassword(m.Login, m.Password)
		}
	}
	return client
}

// rejection says what to do about an answer of 401 or 403.
func (l logins) rejection(registry string, answer *egress.StatusError) error {
	_, host, _ := strings.Cut(answer.Origin, "://")
	switch {
	case answer.LoggedIn && answer.Unauthorized():
		// It ends the other downloads too, since many failed logins can lock an account.
		return fmt.Errorf("%w to your login; correct the entry for %s in %s", answer, host, l.file)
	case answer.LoggedIn:
		return failf("%w to your login from %s; check that it is current and may read this package", answer, l.file)
	case !strings.HasPrefix(registry+"/", answer.Origin+"/"):
		return failf("%w, and a login goes only to the registry's own origin; name the registry by its final address, or ask whoever runs %s", answer, registry)
	case !slices.Contains(l.named, registry):
		return failf("%w, and a default registry gets no login; name it in your config.toml (see `cordon paths`), and add your login to %s", answer, l.file)
	}
	return failf("%w; if it needs a login, add `machine %s login NAME password TOKEN` to %s", answer, host, l.file)
}
