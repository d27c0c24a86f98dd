package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"cordon/policy"
)

// route is the checked way to an origin: its own addresses, or the proxy's.
type route struct {
	addresses []netip.Addr
	proxy     *url.URL
}

type routeKey struct{}

// routeOf gives a request that was never checked no address to dial.
func routeOf(ctx context.Context) route {
	r, _ := ctx.Value(routeKey{}).(route)
	return r
}

// canonical returns a copy of u with its origin in normal form, and that origin.
func canonical(u *url.URL) (*url.URL, string, error) {
	origin, err := policy.Origin(u)
	if err != nil {
		return nil, "", refuse("%w", err)
	}
	normal := *u
	normal.Host = origin[len(u.Scheme)+len("://"):]
	return &normal, origin, nil
}

// admit judges a canonical URL by its spelling. That costs no lookup, since a name alone can carry data.
func (t *Transport) admit(u *url.URL, origin string) error {
	if err := t.CheckMode(origin); err != nil {
		return err
	}
	if u.Scheme != "https" && !Loopback(u.Hostname()) {
		return refuse("%s is not encrypted, which only loopback may be; use its https address", origin)
	}
	return nil
}

// plan judges a canonical URL, and the addresses that it leads to.
func (c *Client) plan(ctx context.Context, u *url.URL, origin string) (route, error) {
	t, lan := c.transport, c.lan && PrivateIPv4(u.Hostname())
	err := t.admit(u, origin)
	if lan { // plain HTTP will do
		err = t.CheckMode(origin)
	}
	if err != nil {
		return route{}, err
	}
	p, loopback, configured := t.options.Policy, Loopback(u.Hostname()), slices.Contains(c.configured, origin)
	private := slices.Contains(p.Network.PrivateOrigins, origin) || lan && c.probe && p.MayGrantPrivate(origin)
	addresses, err := t.resolve(ctx, u.Hostname())
	// Behind a proxy, outside names often do not resolve.
	if err != nil && (t.proxy == nil || ctx.Err() != nil) {
		return route{}, fmt.Errorf("find %s: %w; check the name and your connection, or set network.proxy", origin, err)
	}
	for _, addr := range addresses {
		if exempt := private || loopback && configured; !exempt && !public(addr) {
			return route{}, refuse("%s leads to the private or reserved address %s; if you trust it, add it to network.private_origins in %s",
				origin, addr, t.source("network.private_origins"))
		}
	}
	if inside := len(addresses) > 0 && !slices.ContainsFunc(addresses, public); t.proxy == nil || inside {
		return route{addresses: addresses}, nil
	}
	if addresses, err = t.resolve(ctx, t.proxy.Hostname()); err != nil {
		return route{}, fmt.Errorf("find the proxy %s: %w; check network.proxy in %s", t.proxy, err, t.source("network.proxy"))
	}
	return route{addresses, t.proxy}, nil
}

// CheckMode refuses an origin, in normal form, that network.mode rules out. It contacts nothing.
func (t *Transport) CheckMode(origin string) error {
	u, err := url.Parse(origin)
	if err != nil {
		return refuse("%w", err)
	}
	switch n := t.options.Policy.Network; {
	case n.LocalOnly && !Loopback(u.Hostname()):
		return refuse("%s is not on this machine, and network.mode is local-only; use a service on loopback, or change %s", origin, t.source("network.mode"))
	case n.Allowlist && !slices.Contains(n.AllowedOrigins, origin):
		return refuse("%s is not in network.allowed_origins; to allow it, add it in %s", origin, t.source("network.allowed_origins"))
	}
	return nil
}

// source names the file in which a key can be changed.
func (t *Transport) source(key string) string {
	switch s := t.options.Policy.Setting(key); s.Layer {
	case policy.LayerManaged:
		return s.Source + ", which your administrator manages"
	case policy.LayerUser:
		return s.Source
	}
	return "your config.toml (see `cordon paths`)"
}

// resolve returns at least one address, or an error.
func (t *Transport) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := t.options.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 {
		return nil, errors.New("the name has no address")
	}
	return addresses, nil
}

// dial takes only the port from its argument, so that no second lookup can give another answer.
func (t *Transport) dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	_, digits, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, err
	}
	err = refuse("no address of %s was checked", hostPort)
	for i, addr := range routeOf(ctx).addresses {
		attempt, cancel := context.WithTimeout(ctx, connectTimeout)
		conn, dialErr := t.options.Dial(attempt, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
		if cancel(); dialErr == nil {
			return conn, nil
		} else if i == 0 {
			err = dialErr
		}
	}
	return nil, err
}

func checkTunnel(_ context.Context, proxy *url.URL, request *http.Request, response *http.Response) error {
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusProxyAuthRequired:
		return refuse("the proxy %s wants a login, and Cordon sends none; point network.proxy at a local relay that logs in", proxy)
	}
	return fmt.Errorf("the proxy %s answered %d to a tunnel to %s", proxy, response.StatusCode, request.Host)
}
