// Package egress is the only way from Cordon's own process to a network.
//
//	t, err := egress.New(egress.Options{Policy: p, Reload: reload})
//	defer t.Close()
//	response, err := t.Downloads(registry).Get(ctx, address, "")
//
// Every request, and every redirect, is judged by the network policy before anything is sent.
// What an allowed server or a proxy goes on to contact is out of its sight.
package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"time"

	"cordon/internal/rootfile"
	"cordon/policy"
)

const (
	maxBundle      = 8 << 20
	maxHeaders     = 1 << 20
	connectTimeout = 10 * time.Second // for a lookup, and for each address
	defaultSilence = time.Minute
)

// ErrRefused means that policy forbids a request. Trying again cannot help.
var ErrRefused = policy.ErrNetworkRefused

// These are parts of the errors for an answer that stalls, and for one over the limit of WithLimit.
var (
	ErrSilent   = errors.New("sent nothing")
	ErrTooLarge = errors.New("over the limit")
)

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(format, args...))
}

// Options configure a Transport. Policy and Reload are required.
type Options struct {
	Policy *policy.Policy
	// Reload reads the policy again. Once that fails or gives another one, every request is refused.
	Reload    func() (*policy.Policy, error)
	UserAgent string
	Silence   time.Duration // how long a server may send nothing; a minute by default

	// Resolve and Dial stand in for the system's resolver and sockets.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// Transport hands out Clients that obey one policy. It is safe for concurrent use.
type Transport struct {
	options Options
	digest  string
	stale   atomic.Pointer[error]
	proxy   *url.URL // nil without one
	http    *http.Transport
	open    context.Context
	close   context.CancelFunc
}

// New returns a Transport, which the caller closes. It contacts nothing.
func New(o Options) (*Transport, error) {
	o.Silence = cmp.Or(o.Silence, defaultSilence)
	if o.Resolve == nil {
		o.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		}
	}
	t := &Transport{options: o, digest: o.Policy.Digest()}
	roots, err := authorities(o.Policy.Network.CABundle)
	if err != nil {
		return nil, fmt.Errorf("read network.ca_bundle: %w; correct it in %s", err, o.Policy.Setting("network.ca_bundle").Source)
	}
	if proxy := o.Policy.Network.Proxy; proxy != "" {
		if t.proxy, err = url.Parse(proxy); err != nil {
			return nil, fmt.Errorf("read network.proxy: %w", err)
		}
	}
	t.http = &http.Transport{
		Proxy:                  func(r *http.Request) (*url.URL, error) { return routeOf(r.Context()).proxy, nil },
		OnProxyConnectResponse: checkTunnel,
		DialContext:            t.dial,
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    o.Silence, // a handshake outlives a cancelled request
		MaxResponseHeaderBytes: maxHeaders,
		// Each request uses the addresses that were checked for it, and leaves nothing open.
		DisableKeepAlives: true,
		// Downloads are hashed, and some servers label an archive's own compression as the transfer's.
		DisableCompression: true,
	}
	t.open, t.close = context.WithCancel(context.Background())
	return t, nil
}

// Close ends the requests in flight, and fails later ones.
func (t *Transport) Close() { t.close() }

// authorities returns the system's with the bundle's, or nil for the system's alone.
func authorities(bundle string) (*x509.CertPool, error) {
	if bundle == "" {
		return nil, nil
	}
	data, err := rootfile.ReadPath(bundle, maxBundle)
	if err != nil {
		return nil, err
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate", bundle)
	}
	return pool, nil
}

// checkCurrent stays failed, so that putting a file back does not revive work that began under another policy.
func (t *Transport) checkCurrent() error {
	if t.stale.Load() == nil {
		now, err := t.options.Reload()
		if err != nil {
			err = refuse("the policy can no longer be read: %w", err)
		} else if now.Digest() != t.digest {
			err = refuse("the policy has changed since this command started; run it again")
		} else {
			return nil
		}
		t.stale.CompareAndSwap(nil, &err)
	}
	return *t.stale.Load()
}
