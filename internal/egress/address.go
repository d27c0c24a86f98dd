package egress

import (
	"net/netip"
	"slices"
)

// reserved lists the special-purpose ranges of IPv4, and those within IPv6's global unicast range.
var reserved = prefixes(
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.0.2.0/24", "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24", "192.168.0.0/16", "192.175.48.0/24",
	"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
	"168.63.129.16/32", // Azure's host agent, which only looks public
	"2001::/23",        // with Teredo, which embeds IPv4 addresses
	"2002::/16",        // 6to4, likewise
	"2001:db8::/32", "2620:4f:8000::/48", "3ffe::/16", "3fff::/20",
)

var (
	globalUnicast = netip.MustParsePrefix("2000::/3")
	nat64         = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// public reports whether an address is on the internet. One that carries an IPv4 address is judged by that too.
func public(addr netip.Addr) bool {
	if !addr.IsValid() || addr.Zone() != "" {
		return false
	}
	if addr = addr.Unmap(); addr.Is6() {
		b := addr.As16()
		embedded := netip.AddrFrom4([4]byte(b[12:]))
		if nat64.Contains(addr) {
			return public(embedded)
		}
		isatap := b[8]&^3 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe
		if !globalUnicast.Contains(addr) || isatap && !public(embedded) {
			return false
		}
	}
	return !slices.ContainsFunc(reserved, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Loopback reports whether a host, without port or brackets, is this machine by its spelling alone.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback() && !addr.Is4In6()
}
