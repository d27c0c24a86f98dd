// Package servers finds Ollama servers, and makes one the user's choice.
//
// It asks a server only for its version and its models, with no credentials.
package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"cordon/internal/egress"
	"cordon/internal/provider/ollama"
)

const (
	// MaxScan is the most private addresses that one scan asks.
	MaxScan = 255

	atOnce       = 64
	probeTimeout = 2 * time.Second
)

// Server is one that answered.
type Server struct {
	URL     string   `json:"url"`
	Version string   `json:"version"`
	Models  []string `json:"models"`
}

// Probe asks the server at an address in normal form what it is.
func Probe(ctx context.Context, t *egress.Transport, address string) (Server, error) {
	return probe(ctx, ctx, t, address)
}

// probe has a context of its own for the first answer, since most addresses of a scan give none.
func probe(ctx, first context.Context, t *egress.Transport, address string) (s Server, err error) {
	client := ollama.Client{API: egress.API{Client: t.OllamaProbe(address)}, BaseURL: address}
	s = Server{URL: address, Models: []string{}}
	if s.Version, err = client.Version(first); err != nil {
		return Server{}, err
	}
	listed, err := client.List(ctx)
	if err != nil {
		return Server{}, err
	}
	for _, m := range listed {
		s.Models = append(s.Models, m.Name)
	}
	return s, nil
}

// Loopback lists this machine's own addresses.
func Loopback() []netip.Addr {
	return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
}

// Attached lists up to MaxScan addresses of the private IPv4 networks that this machine is on, and says whether those have more.
func Attached() (addresses []netip.Addr, more bool, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, false, fmt.Errorf("list the network interfaces: %w", err)
	}
	var networks []netip.Prefix
	for _, i := range interfaces {
		if i.Flags&net.FlagRunning == 0 || i.Flags&net.FlagPointToPoint != 0 { // the latter leads to someone else's network
			continue
		}
		own, err := i.Addrs()
		if err != nil {
			return nil, false, fmt.Errorf("list the addresses of %s: %w", i.Name, err)
		}
		for _, a := range own {
			if network, err := netip.ParsePrefix(a.String()); err == nil {
				networks = append(networks, network)
			}
		}
	}
	addresses, more = neighbours(networks)
	return addresses, more, nil
}

// neighbours takes from each network the hosts of the /24 around this machine's address.
func neighbours(networks []netip.Prefix) (hosts []netip.Addr, more bool) {
	for _, network := range networks {
		if !egress.PrivateIPv4(network.Addr().String()) {
			continue
		}
		near := netip.PrefixFrom(network.Addr(), max(network.Bits(), 24)).Masked()
		more = more || near.Bits() > network.Bits()
		for host := near.Addr().Next(); near.Contains(host.Next()); host = host.Next() {
			if slices.Contains(hosts, host) {
				continue
			} else if len(hosts) == MaxScan {
				return hosts, true
			}
			hosts = append(hosts, host)
		}
	}
	return hosts, more
}

// Find asks each address at Ollama's port, and returns the servers in the same order.
// It passes over those that policy refuses, or that redirect, and fails if that is all of them.
func Find(ctx context.Context, t *egress.Transport, addresses []netip.Addr, progress func(done, total int64)) (found []Server, refused int, err error) {
	servers, failures := make([]Server, len(addresses)), make([]error, len(addresses))
	var group errgroup.Group
	var done atomic.Int64
	group.SetLimit(atOnce)
	for i, addr := range addresses {
		group.Go(func() error {
			first, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			address := "http://" + net.JoinHostPort(addr.String(), ollama.Port)
			servers[i], failures[i] = probe(ctx, first, t, address)
			progress(done.Add(1), int64(len(addresses)))
			return nil
		})
	}
	_ = group.Wait()
	for _, failure := range failures {
		if errors.Is(failure, egress.ErrRefused) {
			refused++
		}
	}
	if refused > 0 && refused == len(addresses) {
		return nil, refused, failures[0]
	}
	return slices.DeleteFunc(servers, func(s Server) bool { return s.URL == "" }), refused, ctx.Err()
}
