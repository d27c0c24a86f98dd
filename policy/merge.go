package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	unrestricted = "unrestricted"
	localOnly    = "local-only"
	allowlist    = "allowlist"
)

// merger computes the effective values, recording a Setting for each.
type merger struct {
	src         Sources
	managed     []*layer
	user, flags *layer // user may be nil
	policy      *Policy
	err         error // the first failure
}

func (m *merger) merge() error {
	p := m.policy
	p.managed = len(m.managed) > 0
	m.record(keyVersion, int64(formatVersion), nil, "")
	p.AllowedModes = m.allowedModes()
	p.AllowProjectConfig = m.permission(keyProjectConfig, true)
	m.network()
	m.routes()
	m.execution()
	m.fleet()
	m.memory()
	p.MemoryAccess = MemoryAccess{
		ReadGlobal:         m.permission(keyReadGlobal, true),
		WriteGlobal:        m.permission(keyWriteGlobal, false),
		ReadOtherProjects:  m.permission(keyReadOthers, false),
		WriteOtherProjects: m.permission(keyWriteOthers, false),
	}
	p.Shield = Shield{
		Mode:             bounded(m, keyShieldMode, "warn", looserShield),
		BlockCredentials: bounded(m, keyCredentials, true, looserProtection),
	}
	project, err := m.project()
	if err != nil {
		return err
	}
	m.agent(project)
	m.dispatch()
	m.skills()
	m.workbenches()
	m.eval()
	m.kube()
	all := slices.Clone(m.managed)
	if m.user != nil {
		all = append(all, m.user)
	}
	all = append(all, project...)
	m.docs(all)
	p.Paths = Paths{
		Hidden:   m.union(keyHidden, all),
		Visible:  m.narrow(keyVisible, nil, patternCovered),
		ReadOnly: m.union(keyReadOnly, all),
		NoWrite:  m.union(keyNoWrite, all),
		NoDelete: m.union(keyNoDelete, all),
	}
	for _, l := range all {
		for _, rule := range l.rules {
			p.Commands = append(p.Commands, rule)
			m.record(keyCommands, rule, l, "")
		}
	}
	if len(p.Commands) == 0 {
		m.record(keyCommands, []string{}, nil, "")
	}
	return m.err
}

func (m *merger) fail(format string, args ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(format, args...)
	}
}

// record notes a key's value. A nil layer stands for the built-in default.
func (m *merger) record(key string, value any, from *layer, note string) {
	s := Setting{Key: key, Value: plain(value), Layer: LayerDefault, Note: note}
	if from != nil {
		s.Layer, s.Source = from.kind, from.file
	}
	m.policy.settings = append(m.policy.settings, s)
}

func (m *merger) refuseFlag(key string, value, ceiling any, by *layer) {
	m.fail("%s %v is not allowed: managed policy %s limits %s to %v; stay within that, or ask your administrator to change it",
		keys[keyIndex(key)].flag, plain(value), by.file, key, plain(ceiling))
}

func lowered(from any, by *layer) string {
	return fmt.Sprintf("lowered from %v by %s", plain(from), by.file)
}

// Each of these reports whether a allows something that b does not.
func looserLimit[T cmp.Ordered](a, b T) bool { return a > b }
func looserPermission(a, b bool) bool        { return a && !b }
func looserProtection(a, b bool) bool        { return !a && b }
func differs(a, b string) bool               { return a != b }
func looserShield(a, b string) bool {
	order := []string{"off", "warn", "block"}
	return slices.Index(order, a) < slices.Index(order, b)
}

// strictest returns the tightest managed value of a key, and a nil layer if there is none.
func strictest[T any](m *merger, key string, looser func(a, b T) bool) (ceiling T, by *layer) {
	for _, l := range m.managed {
		if v, ok := get[T](l, key); ok && (by == nil || looser(ceiling, v)) {
			ceiling, by = v, l
		}
	}
	return ceiling, by
}

// bounded merges a single value under the strictest managed one.
func bounded[T any](m *merger, key string, fallback T, looser func(a, b T) bool) T {
	ceiling, by := strictest(m, key, looser)
	return under(m, key, fallback, ceiling, by, looser)
}

// under picks the flag, else the user's value, else the ceiling, else the fallback.
// There is no ceiling if by is nil.
func under[T any](m *merger, key string, fallback, ceiling T, by *layer, looser func(a, b T) bool) T {
	value, from, note := fallback, by, ""
	if by != nil {
		value = ceiling
	}
	if v, ok := get[T](m.flags, key); ok {
		if by != nil && looser(v, ceiling) {
			m.refuseFlag(key, v, ceiling, by)
		}
		value, from = v, m.flags
	} else if v, ok := get[T](m.user, key); ok {
		if by != nil && looser(v, ceiling) {
			note = lowered(v, by)
		} else {
			value, from = v, m.user
		}
	}
	m.record(key, value, from, note)
	return value
}

func (m *merger) permission(key string, fallback bool) bool {
	return bounded(m, key, fallback, looserPermission)
}

// covers reports whether a list permits all that an item does.
type covers func(list []string, item string) bool

func listed(list []string, item string) bool { return slices.Contains(list, item) }

// excluding returns the first managed layer whose list leaves the item out.
func (m *merger) excluding(key, item string, covered covers) *layer {
	for _, l := range m.managed {
		if list, ok := get[[]string](l, key); ok && !covered(list, item) {
			return l
		}
	}
	return nil
}

// intersect returns what the user lists, else what the managed layers list, less
// whatever any managed list leaves out.
func (m *merger) intersect(key string, fallback []string, covered covers) (kept []string, from *layer, note string) {
	wanted, ok := get[[]string](m.user, key)
	if ok {
		from = m.user
	} else {
		for _, l := range m.managed {
			if list, ok := get[[]string](l, key); ok {
				wanted, from = append(wanted, list...), l
			}
		}
	}
	if from == nil {
		wanted = fallback
	}
	kept = []string{}
	var files []string
	for _, item := range unique(wanted) {
		if by := m.excluding(key, item, covered); by != nil {
			files, from = append(files, by.file), by
		} else {
			kept = append(kept, item)
		}
	}
	if len(files) > 0 {
		note = fmt.Sprintf("lowered from %v by %s", unique(wanted), strings.Join(unique(files), " and "))
	}
	return kept, from, note
}

// narrow merges a list of things that are permitted.
func (m *merger) narrow(key string, fallback []string, covered covers) []string {
	list, from, note := m.intersect(key, fallback, covered)
	m.record(key, list, from, note)
	return list
}

// union merges a list of restrictions, to which every layer can only add.
func (m *merger) union(key string, layers []*layer) []string {
	var all []string
	for _, l := range layers {
		if list, _ := get[[]string](l, key); len(list) > 0 {
			all = append(all, list...)
			m.record(key, unique(list), l, "")
		}
	}
	if len(all) == 0 {
		m.record(key, []string{}, nil, "")
	}
	return unique(all)
}

// unique drops repeats and keeps the order. It never returns nil.
func unique(list []string) []string {
	kept := make([]string, 0, len(list))
	seen := make(map[string]bool, len(list))
	for _, item := range list {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// saying returns the first layer, managed ones first, that gives a key this value.
func (m *merger) saying(key, value string) *layer {
	for _, l := range append(slices.Clip(m.managed), m.user) {
		if v, _ := get[string](l, key); v == value {
			return l
		}
	}
	return nil
}

// network keeps both restricted modes where layers differ, since neither implies the other.
func (m *merger) network() {
	n := &m.policy.Network
	local, list := m.saying(keyNetworkMode, localOnly), m.saying(keyNetworkMode, allowlist)
	n.LocalOnly, n.Allowlist = local != nil, list != nil
	var from *layer
	var note string
	switch {
	case n.LocalOnly && n.Allowlist:
		n.Mode, from = localOnly+"+"+allowlist, local
		if local == m.user {
			from = list
		}
		note = fmt.Sprintf("both apply: local-only from %s and allowlist from %s", local.file, list.file)
	case n.LocalOnly:
		n.Mode, from = localOnly, local
	case n.Allowlist:
		n.Mode, from = allowlist, list
	default:
		n.Mode, from = unrestricted, m.saying(keyNetworkMode, unrestricted)
	}
	if v, _ := get[string](m.user, keyNetworkMode); v == unrestricted && n.Mode != v {
		note = cmp.Or(note, lowered(v, from))
	}
	m.record(keyNetworkMode, n.Mode, from, note)

	// A managed allowlist that lists nothing is empty, not the user's to fill.
	hasOrigins := func(l *layer) bool { return l.values[keyOrigins] != nil }
	if n.Allowlist && list != m.user && !slices.ContainsFunc(m.managed, hasOrigins) {
		list.values[keyOrigins] = []string{}
	}
	n.AllowedOrigins = m.narrow(keyOrigins, nil, listed)
	// Likewise, a managed file that bounds destinations opens no private address unless one says so.
	hasPrivate := func(l *layer) bool { return l.values[keyPrivateOrigins] != nil }
	if i := slices.IndexFunc(m.managed, boundsDestinations); i >= 0 && !slices.ContainsFunc(m.managed, hasPrivate) {
		m.managed[i].values[keyPrivateOrigins] = []string{}
	}
	n.PrivateOrigins = m.narrow(keyPrivateOrigins, nil, listed)
	for _, l := range m.managed {
		if list, ok := get[[]string](l, keyPrivateOrigins); ok {
			m.policy.privateCeilings = append(m.policy.privateCeilings, list)
		}
	}

	ceiling, by := strictest(m, keyFallback, looserPermission)
	if n.LocalOnly {
		ceiling, by = false, local
	}
	n.AllowHostedFallback = under(m, keyFallback, false, ceiling, by, looserPermission)
}
