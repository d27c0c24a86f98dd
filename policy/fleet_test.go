package policy_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"cordon/internal/release"
	"cordon/policy"
)

// managedOnly are the keys that no other layer may set.
var managedOnly = []string{"min_cordon_version", "execution.system_images", "journal.min_retention", "journal.forward"}

func userKeys(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(managedOnly, key) })
}

func fleetLaws() map[string]law {
	keeps := oneOf(func(p *policy.Policy, v string) bool {
		var days time.Duration
		_, err := fmt.Sscanf(v, "%dd", &days)
		return p.Journal.Retention == 0 || err == nil && p.Journal.Retention >= days*24*time.Hour
	}, "1d", "30d", "365d", "forever")
	return map[string]law{
		"min_cordon_version": oneOf(func(p *policy.Policy, v string) bool {
			return p.Setting("min_cordon_version").Value.(string) >= v
		}, "0.0.1", "0.0.2"),
		"execution.system_images": oneOf(func(p *policy.Policy, v string) bool { return p.Execution.SystemImages == v }, "/no-such/a", "/no-such/b"),
		"journal.retention":       keeps,
		"journal.min_retention":   keeps,
		"journal.forward": someOf(func(p *policy.Policy, v []string) bool {
			var sent []string
			for _, logger := range p.Journal.Forward {
				sent = append(sent, logger.Protocol+":"+logger.Socket)
			}
			return subset(v, sent)
		}, 0, "syslog:/no-such/a", "syslog:/no-such/b", "journald:/no-such/a"),
	}
}

func TestOnlyManagedPolicySetsSomeKeys(t *testing.T) {
	for _, text := range []string{`min_cordon_version = "999.0.0"`, `execution.system_images = "/opt/x"`, `journal.min_retention = "1d"`, `journal.forward = []`} {
		newSite(t).user(text).refused("only managed policy")
		newSite(t).project(text).trust().refused("policy.toml:1")
	}
	newSite(t).project(`journal.retention = "1d"`).trust().refused("a project may only")
}

func TestBadFleetValues(t *testing.T) {
	for key, values := range map[string][]string{
		"min_cordon_version":      {`1`, `"1.2"`, `"v1.2.3"`, `"1.2.3+x"`, `""`},
		"execution.system_images": {`"images"`, `"~/images"`, `"/"`, `"/a/../b"`, `"/a\u001b"`, `true`},
		"journal.retention":       {`30`, `"0d"`, `"-1d"`, `"+1d"`, `"24h"`, `"36501d"`, `""`},
		"journal.forward":         {`"syslog"`, `["kafka"]`, `["syslog:log"]`, `["syslog:"]`, `["syslog://host:514"]`, `["syslog:@abstract"]`, `["journald:/a\n"]`},
	} {
		for _, value := range values {
			newSite(t).managed(key+" = "+value).refused("0.toml:1: "+key, "write")
		}
	}
}

func TestMinimumVersionComesFirst(t *testing.T) {
	const later = "min_cordon_version = \"999.0.0\"\n"
	for _, files := range [][]string{
		{later}, {"new_key = 1\nversion = 7\n" + later + "[new]\nkey = 2"}, {"execution.engine = \"new\"", later}, {"[", later, "new = 1"},
	} {
		s := newSite(t).managed(files...).user("unknown = 1")
		s.refused("999.0.0", release.Version, "upgrade Cordon")
		_, err := policy.Load(s.Sources)
		equal(t, "ErrTooOld", errors.Is(err, policy.ErrTooOld), true)
	}
	for _, version := range []string{release.Version, release.Version + "-rc.1", "0.0.10"} {
		p := newSite(t).managed(fmt.Sprintf("min_cordon_version = %q", version), `min_cordon_version = "0.0.9"`).load()
		equal(t, "the minimum", p.Setting("min_cordon_version").Value, version)
	}
}

func TestRetention(t *testing.T) {
	for _, c := range []struct {
		managed, user string
		days          time.Duration
	}{
		{"", "", 0},
		{"", `retention = "7d"`, 7},
		{`min_retention = "90d"`, "", 0},
		{`min_retention = "90d"`, `retention = "7d"`, 90},
		{`min_retention = "90d"`, `retention = "100d"`, 100},
		{`min_retention = "forever"`, `retention = "100d"`, 0},
		{`retention = "30d"`, "", 30},
		{`retention = "30d"`, `retention = "7d"`, 30},
		{`retention = "30d"`, `retention = "forever"`, 0},
	} {
		p := newSite(t).managed("[journal]\n" + c.managed).user("[journal]\n" + c.user).load()
		equal(t, c.managed+" over "+c.user, p.Journal.Retention, c.days*24*time.Hour)
	}
}
