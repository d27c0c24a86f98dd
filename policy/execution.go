package policy

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"cordon/internal/linkpath"
)

const (
	modeContainer = "container"
	modeHost      = "host"

	defaultPids    int64 = 4096
	defaultTimeout       = 30 * time.Minute
	assumedMemory        = 4096 // megabytes, for a machine that does not say
)

// execution merges [execution]. It relies on the merged [network].
func (m *merger) execution() {
	e := &m.policy.Execution
	memory := min(max(cmp.Or(m.src.MachineMemoryMB, assumedMemory)/2, minMemoryMB), maxMemoryMB)
	cpus := float64(max(cmp.Or(m.src.MachineCPUs, runtime.NumCPU()), 1))

	e.Mode = m.mode()
	engine, by := m.agreed(keyEngine)
	e.Engine = under(m, keyEngine, "native", engine, by, differs)
	e.Image, e.AllowedImages = m.images()
	e.MemoryMB = bounded(m, keyMemory, memory, looserLimit)
	e.CPUs = bounded(m, keyCPUs, cpus, looserLimit)
	e.Pids = bounded(m, keyPids, defaultPids, looserLimit)
	e.Timeout = bounded(m, keyTimeout, defaultTimeout, looserLimit)
	e.RequireCgroups = m.requireCgroups()
	e.ReadOnlyMounts = m.mounts()
	e.PassEnv = m.passEnv()
}

// mode treats a managed file's silence as "container": outside one, nothing else
// in that file would be enforced.
func (m *merger) mode() string {
	var ceiling string
	var by *layer
	for _, l := range m.managed {
		if v, _ := get[string](l, keyMode); ceiling != modeContainer {
			ceiling, by = cmp.Or(v, modeContainer), l
		}
	}
	mode := under(m, keyMode, modeContainer, ceiling, by, func(a, b string) bool { return a == modeHost && b != modeHost })
	if n := m.policy.Network; mode == modeHost && n.Mode != unrestricted {
		m.fail(`%s sets execution.mode = "host", but a step on the host would escape network.mode = %q from %s; use "container", or lift the network restriction`,
			m.policy.Setting(keyMode).Source, n.Mode, m.policy.Setting(keyNetworkMode).Source)
	}
	return mode
}

// agreed returns the managed value of a key that has no order from loose to strict.
func (m *merger) agreed(key string) (value string, by *layer) {
	for _, l := range m.managed {
		switch v, ok := get[string](l, key); {
		case ok && by == nil:
			value, by = v, l
		case ok && v != value:
			m.fail("managed policies contradict each other: %s is %q in %s but %q in %s; ask your administrator to make them agree",
				key, value, by.file, v, l.file)
		}
	}
	return value, by
}

// images picks the image and the list that it must come from.
func (m *merger) images() (image string, allowed []string) {
	var files []string
	for _, l := range m.managed {
		if only, ok := get[string](l, keyImage); ok && l.values[keyImages] == nil {
			l.values[keyImages] = []string{only}
		}
		if l.values[keyImages] != nil {
			files = append(files, l.file)
		}
	}
	m.policy.imageFixed = len(files) > 0
	preferred, preferredBy := m.agreed(keyImage)
	if by := m.excluding(keyImages, preferred, listed); preferredBy != nil && by != nil {
		m.fail("managed policies contradict each other: %s names the image %s, which %s does not allow; ask your administrator to make them agree",
			preferredBy.file, preferred, by.file)
	}

	allowed, listFrom, listNote := m.intersect(keyImages, nil, listed)
	if len(allowed) == 0 && m.policy.imageFixed {
		// Nothing is left of the user's list, and an empty one would mean any image.
		managedOnly := merger{managed: m.managed}
		if allowed, listFrom, _ = managedOnly.intersect(keyImages, nil, listed); len(allowed) == 0 {
			m.fail("managed policies contradict each other: %s allow no image in common; ask your administrator to make them agree", strings.Join(files, " and "))
			return "", nil
		}
	}

	var from *layer
	var note string
	if flag, ok := get[string](m.flags, keyImage); ok {
		if by := m.excluding(keyImages, flag, listed); by != nil {
			m.refuseFlag(keyImage, flag, by.values[keyImages], by)
		}
		image, from = flag, m.flags
		if len(allowed) > 0 && !listed(allowed, flag) { // a flag may exceed the user's own list
			allowed, listFrom = append(allowed, flag), m.flags
		}
	} else {
		image, from, note = m.configuredImage(allowed, listFrom, preferred, preferredBy)
	}
	m.record(keyImage, image, from, note)
	m.record(keyImages, allowed, listFrom, listNote)
	return image, allowed
}

// configuredImage returns the first image, in order of precedence, that is allowed.
func (m *merger) configuredImage(allowed []string, listFrom *layer, preferred string, preferredBy *layer) (image string, from *layer, note string) {
	own, _ := get[string](m.user, keyImage)
	auto := m.src.AutoImage
	if len(allowed) > 0 && !listed(allowed, auto) {
		auto = ""
	}
	for _, c := range []struct {
		image string
		from  *layer
		note  string
	}{
		{m.src.PinnedImage, &layer{kind: LayerUser}, "pinned by `cordon image use`"},
		{own, m.user, ""},
		{preferred, preferredBy, ""},
		{auto, nil, "pinned by the first run"},
	} {
		if c.image == "" {
			continue
		}
		if _, err := readDigest(c.image); err != nil {
			m.fail("the image pinned for this workspace: %w; pin another with `cordon image use`", err)
		}
		if len(allowed) == 0 || listed(allowed, c.image) {
			return c.image, c.from, cmp.Or(note, c.note)
		}
		note = cmp.Or(note, lowered(c.image, cmp.Or(m.excluding(keyImages, c.image, listed), m.user)))
	}
	if len(allowed) == 0 {
		return "", nil, ""
	}
	return allowed[0], listFrom, cmp.Or(note, "the first of allowed_images")
}

// requireCgroups holds a managed limit to the mechanism that enforces it fully,
// unless a managed file says otherwise.
func (m *merger) requireCgroups() bool {
	ceiling, by := strictest(m, keyCgroups, looserProtection)
	implied := false
	for _, l := range m.managed {
		if by == nil && setsLimit(l) {
			ceiling, by, implied = true, l, true
		}
	}
	required := under(m, keyCgroups, false, ceiling, by, looserProtection)
	if s := &m.policy.settings[len(m.policy.settings)-1]; implied && s.Layer == LayerManaged {
		s.Note = cmp.Or(s.Note, "implied by a managed limit")
	}
	return required
}

// mounts compares canonical paths, so that a link cannot lead out of a managed directory.
func (m *merger) mounts() []string {
	for _, l := range append(slices.Clip(m.managed), m.user) {
		paths, _ := get[[]string](l, keyMounts)
		for i, path := range paths {
			paths[i] = m.resolveMount(l, path)
		}
	}
	return m.narrow(keyMounts, nil, func(dirs []string, path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return linkpath.Within(dir, path) })
	})
}

func (m *merger) resolveMount(l *layer, path string) string {
	absolute := path
	if rest, ok := strings.CutPrefix(path, "~"); ok {
		home, err := os.UserHomeDir()
		if err != nil || !strings.HasPrefix(home, "/") {
			m.fail("%s: %s: cannot expand %s, because HOME is not an absolute path; set HOME, or write the path in full", l.file, keyMounts, quote(path))
		}
		absolute = home + rest
	}
	resolved, links, err := linkpath.Resolve(absolute)
	if err != nil {
		m.fail("%s: %s: resolve %s: %w; correct or remove that entry", l.file, keyMounts, quote(path), withoutPath(err))
	}
	if link := firstWithin(m.src.Workspace, links); link != "" {
		m.fail("%s: %s: %s passes through the link %s, which a step in this workspace could redirect; name its target instead", l.file, keyMounts, quote(path), link)
	}
	return resolved
}

func (m *merger) passEnv() []string {
	names, from, note := m.intersect(keyPassEnv, nil, listed)
	extra, _ := get[[]string](m.flags, keyPassEnv)
	for _, name := range extra {
		if by := m.excluding(keyPassEnv, name, listed); by != nil {
			m.refuseFlag(keyPassEnv, name, by.values[keyPassEnv], by)
		}
		if !listed(names, name) {
			names, from = append(names, name), m.flags
		}
	}
	m.record(keyPassEnv, names, from, note)
	return names
}
