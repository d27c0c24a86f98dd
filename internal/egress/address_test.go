package egress_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"cordon/internal/egress"
	"cordon/policy"
)

var errNoServer = errors.New("the test has no server there")

// world is a network that exists only in the test. Its dialer reaches nothing but the test's own listeners.
type world struct {
	*testing.T
	file    string
	names   map[string]string // a name's addresses, with spaces between
	servers map[string]string // the listener that stands for an address and port

	mu               sync.Mutex
	lookups, dialled []string
}

func newWorld(t *testing.T, network string) *world {
	w := &world{T: t, file: filepath.Join(t.TempDir(), "config.toml"), names: map[string]string{}, servers: map[string]string{}}
	w.configure(network)
	return w
}

func (w *world) configure(network string) {
	w.must(os.WriteFile(w.file, []byte("[network]\n"+network), 0o600))
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) options() egress.Options {
	load := func() (*policy.Policy, error) { return policy.Load(policy.Sources{UserFile: w.file}) }
	p, err := load()
	w.must(err)
	return egress.Options{Policy: p, Reload: load, Resolve: w.resolve, Dial: w.dial}
}

func (w *world) open() *egress.Transport { return w.openWith(w.options()) }

func (w *world) openWith(o egress.Options) *egress.Transport {
	t, err := egress.New(o)
	w.must(err)
	w.Cleanup(t.Close)
	return t
}

func (w *world) resolve(_ context.Context, host string) (addresses []netip.Addr, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	for text := range strings.FieldsSeq(w.names[host]) {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	return addresses, nil
}

func (w *world) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialled = append(w.dialled, to.String())
	if listener, ok := w.servers[to.String()]; ok {
		return net.Dial("tcp", listener)
	}
	return nil, errNoServer
}

func (w *world) refused(err error, parts ...string) {
	w.Helper()
	if !errors.Is(err, egress.ErrRefused) || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(err.Error(), p) }) {
		w.Errorf("got %v; want a refusal with %q", err, parts)
	}
}

func TestReservedAddressesAreNeverDialled(t *testing.T) {
	w := newWorld(t, "")
	client := w.open().Downloads()
	for address := range strings.FieldsSeq(`0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.0.1
		172.16.0.1 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 198.19.255.255 198.51.100.1 203.0.113.1
		224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::a01:203 ::ffff:10.1.2.3 ::ffff:127.0.0.1 ::ffff:0:a01:203 64:ff9b::a01:203
		64:ff9b:1::1 100::1 2001::1 2001:2::1 2001:db8::1 2002:a01:203::1 2a00::5efe:a01:203 2a00::200:5efe:a01:203 3fff::1
		5f00::1 fc00::1 fd12::1 fe80::1 fec0::1 ff02::1`) {
		w.names["alone.test"], w.names["among.test"] = address, "11.0.0.1 "+address+" 11.0.0.2"
		for _, host := range []string{"alone.test", "among.test", address} {
			_, err := client.Get(t.Context(), "https://"+net.JoinHostPort(host, "443"), "")
			w.refused(err, "private or reserved", "network.private_origins")
		}
	}
	for _, address := range []string{"https://127.1", "https://0x7f000001", "https://2130706433", "https://[fe80::1%25eth0]",
		"https://a.test.", "https://me:hunter2@a.test", "ftp://a.test", "file:///x", "https://a.test:0", "https://é.test"} {
		_, err := client.Get(t.Context(), address, "")
		if w.refused(err); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a password is shown: %v", err)
		}
	}
	if len(w.dialled) > 0 {
		t.Errorf("dialled %q", w.dialled)
	}
}

func TestTheCheckedAnswersAreDialled(t *testing.T) {
	w := newWorld(t, "")
	w.names["a.test"] = "100.128.0.1 172.32.0.1 ::ffff:11.0.0.1 2a00::1 64:ff9b::b00:1"
	client := w.open().Downloads()
	_, err := client.Get(t.Context(), "HTTPS://A.test:8443/", "")
	want := []string{"100.128.0.1:8443", "172.32.0.1:8443", "11.0.0.1:8443", "[2a00::1]:8443", "[64:ff9b::b00:1]:8443"}
	if !errors.Is(err, errNoServer) || !slices.Equal(w.dialled, want) || len(w.lookups) != 1 {
		t.Errorf("%v; looked up %q and dialled %q", err, w.lookups, w.dialled)
	}
	w.names["a.test"] = "10.0.0.1"
	_, err = client.Get(t.Context(), "https://a.test:8443/", "")
	w.refused(err, "10.0.0.1")
}

func TestModes(t *testing.T) {
	const (
		local   = "mode = 'local-only'\n"
		list    = "mode = 'allowlist'\n"
		granted = "private_origins = ['https://lan.test', 'http://lan.test', 'http://localhost:8']\n"
	)
	for _, c := range []struct {
		network, address string
		configured       bool
		refusal          string // "" if it is dialled
	}{
		{"", "https://a.test", false, ""},
		{"", "http://a.test", true, "not encrypted"},
		{"", "http://localhost:8", true, ""},
		{"", "http://[::1]:8", true, ""},
		{"", "http://localhost:8", false, "private_origins"},
		{granted, "http://localhost:8", false, ""},
		{granted, "http://localhost:9", false, "private_origins"},
		{granted, "https://lan.test", false, ""},
		{granted, "http://lan.test", true, "not encrypted"},
		{local, "http://127.0.0.2:8", true, ""},
		{local, "https://a.test", true, "local-only"},
		{local, "https://a.localhost", true, "local-only"},
		{local + granted, "https://lan.test", true, "local-only"},
		{list, "http://localhost:8", true, "allowed_origins"},
		{list + granted, "https://lan.test", true, "allowed_origins"},
		{list + "allowed_origins = ['https://a.test']", "https://A.test:443/x?y", false, ""},
		{list + "allowed_origins = ['https://a.test']", "https://a.test:444", false, "allowed_origins"},
		{list + "allowed_origins = ['https://a.test']", "https://b.a.test", false, "allowed_origins"},
	} {
		t.Run(c.network+c.address, func(t *testing.T) {
			w := newWorld(t, c.network)
			w.names = map[string]string{"a.test": "11.0.0.1", "lan.test": "10.0.0.1"}
			client := w.open().Downloads()
			if c.configured {
				client = w.open().Service(c.address)
			}
			_, err := client.Get(t.Context(), c.address, "")
			if c.refusal == "" && !errors.Is(err, errNoServer) || slices.Contains(w.lookups, "localhost") {
				t.Errorf("%v; looked up %q", err, w.lookups)
			} else if c.refusal != "" {
				if w.refused(err, c.refusal); len(w.lookups)+len(w.dialled) > 0 {
					t.Errorf("looked up %q and dialled %q", w.lookups, w.dialled)
				}
			}
		})
	}
}
