package egress

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

// Web is Downloads for addresses that a model chose. It calls redirect before it follows one,
// and before it looks up its name.
func (t *Transport) Web(redirect func(to *url.URL) error) *Client {
	c := t.Downloads()
	c.redirect = redirect
	return c
}

// Judge refuses what the Client would refuse by the spelling of an address, and looks up and sends nothing.
// Otherwise it returns the origin, and whether network.allowed_origins lists it.
func (c *Client) Judge(ctx context.Context, address *url.URL) (origin string, listed bool, err error) {
	t := c.transport
	u, origin, err := canonical(address)
	if err == nil {
		err = t.checkCurrent()
	}
	if err == nil {
		err = t.admit(u, origin)
	}
	if err != nil {
		return "", false, err
	}
	if _, notLiteral := netip.ParseAddr(u.Hostname()); notLiteral == nil || Loopback(u.Hostname()) {
		direct := Client{transport: &Transport{options: t.options}, configured: c.configured} // with no proxy, whose name would be looked up
		_, err = direct.plan(ctx, u, origin)
	}
	return origin, slices.Contains(t.options.Policy.Network.AllowedOrigins, origin), err
}

// SniffType guesses the Content-Type of a body, as browsers do.
func SniffType(body []byte) string { return http.DetectContentType(body) }
