package policy

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"cordon/internal/tomltext"
)

const (
	formatVersion = 1

	// The maximums leave room to convert to bytes and microseconds, and to add a grace period.
	minMemoryMB, maxMemoryMB = 16, 1 << 30
	minCPUs, maxCPUs         = 0.01, 1 << 16
	minPids, maxPids         = 1, 1 << 22
	minTimeout, maxTimeout   = time.Millisecond, 365 * 24 * time.Hour
)

func readVersion(raw any) (any, error) { return raw, tomltext.Version(raw, formatVersion) }

func readBool(raw any) (any, error) {
	if _, ok := raw.(bool); !ok {
		return nil, wrongType(raw, "true or false, without quotes")
	}
	return raw, nil
}

func readAgentMode(s string) (string, error) { return oneOf(s, agentModes...) }
func readNetworkMode(raw any) (any, error)   { return oneOf(raw, unrestricted, localOnly, allowlist) }
func readShieldMode(raw any) (any, error)    { return oneOf(raw, "off", "warn", "block") }
func readVerdict(raw any) (any, error)       { return oneOf(raw, string(Allow), string(Ask), string(Deny)) }

func readMemory(raw any) (any, error) { return integer(raw, minMemoryMB, maxMemoryMB, "megabytes") }
func readPids(raw any) (any, error)   { return integer(raw, minPids, maxPids, "processes") }

func integer(raw any, low, high int64, unit string) (any, error) {
	n, ok := raw.(int64)
	if !ok {
		return nil, wrongType(raw, "a whole number of "+unit+", without quotes")
	}
	if n < low || n > high {
		return nil, fmt.Errorf("%d is out of range; choose from %d to %d %s", n, low, high, unit)
	}
	return n, nil
}

func readCPUs(raw any) (any, error) {
	n, ok := raw.(float64)
	if whole, isWhole := raw.(int64); isWhole {
		n, ok = float64(whole), true
	}
	if !ok {
		return nil, wrongType(raw, "a number such as 2 or 0.5, without quotes")
	}
	if inRange := n >= minCPUs && n <= maxCPUs; !inRange { // NaN fails both comparisons
		return nil, fmt.Errorf("%v is out of range; choose from %v to %v CPUs", n, minCPUs, maxCPUs)
	}
	return n, nil
}

func readTimeout(raw any) (any, error) {
	return tomltext.Duration(raw, minTimeout, maxTimeout, `"90s", "30m" or "24h"`)
}

func readImage(raw any) (any, error) {
	s, ok := raw.(string)
	if !ok {
		return nil, wrongType(raw, `an image digest in quotes, "sha256:..."`)
	}
	return readDigest(s)
}

func readDigest(s string) (string, error) {
	hex, ok := strings.CutPrefix(s, "sha256:")
	if !ok || len(hex) != 64 || strings.Trim(hex, "0123456789abcdef") != "" {
		return "", fmt.Errorf("%s is not an image digest; write sha256: and 64 lower-case hex digits, as `cordon image inspect` shows them", quote(s))
	}
	return s, nil
}

func readMount(s string) (string, error) {
	if !strings.HasPrefix(s, "/") && !strings.HasPrefix(s, "~/") || hasControl(s) {
		return "", fmt.Errorf("%s is not an absolute path; write one that starts with / or ~/", quote(s))
	}
	return s, nil
}

const (
	letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits  = "0123456789"
)

func readEnvName(s string) (string, error) {
	if name, _, ok := strings.Cut(s, "="); ok { // the value may be a secret: keep it out of the message
		return "", fmt.Errorf("%s is followed by a value; write only the variable's name", quote(name))
	}
	if s == "" || strings.Contains(digits, s[:1]) || strings.Trim(s, letters+digits+"_") != "" {
		return "", fmt.Errorf("%s is not a variable name; write each name in full, with letters, digits and _ only", quote(s))
	}
	return s, nil
}

// readOrigin gives equal origins equal text, so that lists of them can be intersected.
func readOrigin(s string) (string, error) {
	refuse := func(why string) (string, error) {
		subject := quote(s)
		if strings.ContainsAny(s, "@?") { // may hold a secret
			subject = "the origin"
		}
		return "", fmt.Errorf(`%s %s; write only scheme, host and port, such as "https://api.example.com" or "http://127.0.0.1:11434"`, subject, why)
	}
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return refuse("is not an http or https URL")
	case u.User != nil:
		return refuse("holds credentials")
	case u.Path != "" && u.Path != "/" || strings.ContainsAny(s, "?#"):
		return refuse("has a path, query or fragment")
	case strings.Contains(u.Host, "*"):
		return refuse("has a wildcard")
	}
	host := strings.ToLower(u.Hostname())
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" && addr.Is6() == strings.HasPrefix(u.Host, "[") {
		if host = addr.String(); addr.Is6() {
			host = "[" + host + "]"
		}
	} else if !isHostName(host) {
		return refuse("has neither an ASCII host name nor a standard IP address")
	}
	if u.Port() != "" {
		port, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil || port == 0 {
			return refuse("has a port outside 1 to 65535")
		}
		if isDefault := u.Scheme == "http" && port == 80 || u.Scheme == "https" && port == 443; !isDefault {
			host += ":" + strconv.FormatUint(port, 10)
		}
	}
	return u.Scheme + "://" + host, nil
}

// isHostName leaves out forms such as 127.1, which only some resolvers take for an address.
func isHostName(host string) bool {
	labels := strings.Split(host, ".")
	last := labels[len(labels)-1]
	return !slices.Contains(labels, "") && strings.Trim(host, letters+digits+"-_.") == "" &&
		strings.Trim(last, digits) != "" && !strings.HasPrefix(last, "0x")
}

func hasControl(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r == 0x7f })
}

// Messages read the same for every TOML file.
var wrongType, oneOf, quote, shorten = tomltext.WrongType, tomltext.OneOf, tomltext.Quote, tomltext.Shorten

// plain turns a value into the form that a policy file and JSON both use.
func plain(value any) any {
	if d, ok := value.(time.Duration); ok {
		return tomltext.FormatDuration(d)
	}
	return value
}
