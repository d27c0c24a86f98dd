package egress

import (
	"net/http"
	"net/netip"
	"strings"
)

// Ollama is Service for a server that takes no credentials. It may also use plain HTTP
// with a private IPv4 address that network.private_origins grants.
func (t *Transport) Ollama(address string) *Client {
	c := t.Service(address)
	c.lan = true
	return c
}

// OllamaProbe is Ollama for a server that is not selected yet. It reads only /api/version and /api/tags,
// for which a private IPv4 address needs no grant unless managed policy forbids one. The mode still applies.
func (t *Transport) OllamaProbe(address string) *Client {
	c := t.Ollama(address)
	c.probe = true
	return c
}

// PrivateIPv4 reports whether a host is spelt as an address of a local network.
func PrivateIPv4(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.Is4() && addr.IsPrivate()
}

// checkOllama holds a request to what its Client's exemptions assume.
func (c *Client) checkOllama(r *http.Request) error {
	if !c.lan {
		return nil
	}
	others := r.Header.Clone()
	others.Del("Content-Type")
	if len(portableOf(others)) != len(others) {
		return refuse("a request to Ollama may carry no credentials")
	}
	metadata := strings.HasSuffix(r.URL.Path, "/api/version") || strings.HasSuffix(r.URL.Path, "/api/tags")
	if c.probe && (!isRead(r) || !metadata || r.URL.RawQuery != "") {
		return refuse("a server that is not selected may only be asked for its version and its models")
	}
	return nil
}
