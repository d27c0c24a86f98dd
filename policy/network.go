package policy

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	keyProxy            = "network.proxy"
	keyCABundle         = "network.ca_bundle"
	keyGoRegistries     = "network.go_registries"
	keyNPMRegistries    = "network.npm_registries"
	keyPythonRegistries = "network.python_registries"
)

const (
	publicGoRegistry     = "https://proxy.golang.org"
	publicPythonRegistry = "https://pypi.org/simple"
)

// ErrNetworkRefused marks a request that the rules for connections forbid. The transport returns it;
// it is declared here for callers that must not link the transport.
var ErrNetworkRefused = errors.New("refused")

// PublicNPMRegistry is the default of network.npm_registries, and of npm itself.
const PublicNPMRegistry = "https://registry.npmjs.org"

// PublicRegistry reports whether an address has the host of one of the default registries.
func PublicRegistry(address string) bool {
	u, err := url.Parse(address)
	return err == nil && slices.ContainsFunc([]string{publicGoRegistry, PublicNPMRegistry, publicPythonRegistry}, func(public string) bool {
		return strings.HasPrefix(public+"/", "https://"+strings.ToLower(u.Hostname())+"/")
	})
}

// Registries lists where packages may be fetched from, in the order to ask. Each is an origin
// in normal form and an optional path, with no slash at the end.
type Registries struct {
	Go, NPM, Python []string
}

// Origin returns the origin of u as the lists of [Network] spell it.
func Origin(u *url.URL) (string, error) {
	return readOrigin((&url.URL{Scheme: u.Scheme, Host: u.Host, User: u.User}).String())
}

// MayGrantPrivate reports whether managed policy lets the user add an origin to network.private_origins.
func (p *Policy) MayGrantPrivate(origin string) bool {
	return !slices.ContainsFunc(p.privateCeilings, func(list []string) bool { return !listed(list, origin) })
}

func readProxy(raw any) (any, error) {
	s, ok := raw.(string)
	if !ok {
		return nil, wrongType(raw, `an origin in quotes, such as "http://proxy.example.com:3128", or "" for none`)
	}
	if s == "" {
		return s, nil
	}
	return readOrigin(s)
}

func readCABundle(raw any) (any, error) { return readOptionalPath(raw, "a PEM file") }

func readOptionalPath(raw any, of string) (any, error) {
	want := "the absolute path of " + of + ` in quotes, or "" for none`
	s, ok := raw.(string)
	if !ok {
		return nil, wrongType(raw, want)
	}
	if s != "" && !path.IsAbs(s) || hasControl(s) {
		return nil, fmt.Errorf("%s is not an absolute path; write %s", quote(s), want)
	}
	return s, nil
}

func readRegistry(s string) (string, error) {
	return readAddress(s, "a registry", `write its address alone, such as "https://mirror.example.com/npm"`)
}

func readAddress(s, subject, want string) (string, error) {
	u, err := url.Parse(s)
	if err != nil || u.User != nil || strings.ContainsAny(s, "?#") { // may hold a secret, so it is not shown
		return "", fmt.Errorf("%s is malformed, or has credentials, a query or a fragment; %s", subject, want)
	}
	origin, err := Origin(u)
	if err != nil {
		return "", fmt.Errorf("%s is not an http or https URL with a plain host; %s", quote(s), want)
	}
	return origin + strings.TrimSuffix(path.Clean("/"+u.EscapedPath()), "/"), nil
}

// routes merges how connections are made, and to which registries. It relies on the merged network mode.
func (m *merger) routes() {
	n := &m.policy.Network
	proxy, by := m.agreed(keyProxy)
	// A proxy of the user's own would be a destination that the administrator has not approved.
	if i := slices.IndexFunc(m.managed, boundsDestinations); by == nil && i >= 0 {
		by = m.managed[i]
	}
	n.Proxy = under(m, keyProxy, "", proxy, by, differs)

	if n.CABundle = m.only(keyCABundle, ""); n.CABundle != "" {
		if _, err := checkLocation("the CA bundle of the network", n.CABundle, m.src.Workspace); err != nil {
			m.fail("%s: %w", m.policy.Setting(keyCABundle).Source, err)
		}
	}
	m.policy.Registries = Registries{
		Go:     m.narrow(keyGoRegistries, []string{publicGoRegistry}, listed),
		NPM:    m.narrow(keyNPMRegistries, []string{PublicNPMRegistry}, listed),
		Python: m.narrow(keyPythonRegistries, []string{publicPythonRegistry}, listed),
	}
}

func boundsDestinations(l *layer) bool {
	mode, set := get[string](l, keyNetworkMode)
	return set && mode != unrestricted || l.values[keyPrivateOrigins] != nil
}
