package policy

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"cordon/internal/linkpath"
)

const (
	keyRuntime       = "execution.runtime"
	keySocket        = "execution.socket"
	keyDockerContext = "execution.docker_context"
	keySELinuxLabel  = "execution.selinux_label"

	modeContainer = "container"
	modeHost      = "host"

	maxNameSize = 128
)

// engine merges where a step runs. It relies on the merged [network].
func (m *merger) engine() {
	e := &m.policy.Execution
	if e.Mode = m.mode(); e.Mode == modeHost {
		e.Engine = modeHost
		mode := m.policy.Setting(keyMode)
		m.record(keyEngine, e.Engine, &layer{kind: mode.Layer, file: mode.Source}, `implied by execution.mode = "host"`)
	} else {
		e.Engine = m.only(keyEngine, defaultEngine())
	}
	if e.Runtime = m.only(keyRuntime, "runc"); path.IsAbs(e.Runtime) {
		m.checkOutside(keyRuntime, e.Runtime)
	}
	if e.Socket, e.DockerContext = m.endpoint(); e.Socket != "" {
		m.checkOutside(keySocket, e.Socket)
	}

	// Any label but the engine's own may loosen, so only an administrator chooses one on a managed machine.
	label, by := m.agreed(keySELinuxLabel)
	if own, _ := get[string](m.user, keySELinuxLabel); own != "" && by == nil && len(m.managed) > 0 {
		by = m.managed[0]
	}
	e.SELinuxLabel = under(m, keySELinuxLabel, "", label, by, differs)
}

func defaultEngine() string {
	if runtime.GOOS == "darwin" {
		return "docker"
	}
	return "native"
}

// mode is "container" under any managed file: outside one, nothing in that file would be enforced.
func (m *merger) mode() string {
	flag, _ := get[string](m.flags, keyMode)
	var by *layer
	if len(m.managed) > 0 {
		if by = m.managed[0]; flag == modeHost {
			m.fail("--engine host is not allowed: nothing would enforce managed policy %s on the host; choose a container engine", by.file)
		}
	}
	mode := under(m, keyMode, modeContainer, modeContainer, by, differs)
	if l := m.saying(keyMode, modeHost); l != nil && l.kind == LayerManaged {
		s := &m.policy.settings[len(m.policy.settings)-1]
		s.Note = fmt.Sprintf("lowered from host, which %s asks for: managed policy always needs a container", l.file)
	}
	if n := m.policy.Network; mode == modeHost && n.Mode != unrestricted {
		asked, fix := m.policy.Setting(keyMode).Source+` sets execution.mode = "host", but`, `use "container"`
		if flag == modeHost {
			asked, fix = "--engine host is not allowed:", "choose a container engine"
		}
		m.fail("%s a step on the host would escape network.mode = %q from %s; %s, or lift the network restriction",
			asked, n.Mode, m.policy.Setting(keyNetworkMode).Source, fix)
	}
	return mode
}

// endpoint merges the two ways to name a daemon. They are one choice, so a managed file that makes it settles both.
func (m *merger) endpoint() (socket, dockerContext string) {
	for _, l := range append(slices.Clip(m.managed), m.user) {
		if v, _ := get[string](l, keySocket); v != "" {
			l.values[keySocket] = filepath.Clean(m.expandHome(l, keySocket, v))
		}
	}
	var first *layer
	for _, l := range m.managed {
		if l.values[keySocket] == nil && l.values[keyDockerContext] == nil {
			continue
		}
		first = cmp.Or(first, l)
		for _, key := range []string{keySocket, keyDockerContext} {
			if l.values[key], _ = get[string](l, key); l.values[key] != first.values[key] {
				m.fail("managed policies contradict each other: %s and %s choose different daemons with %s or %s; ask your administrator to make them agree",
					first.file, l.file, keySocket, keyDockerContext)
			}
		}
	}
	return m.only(keySocket, ""), m.only(keyDockerContext, "")
}

// checkOutside refuses a program or a socket that a step could replace.
func (m *merger) checkOutside(key, file string) {
	if m.src.Workspace == "" {
		return
	}
	source := m.policy.Setting(key).Source
	switch inside, err := linkpath.Enters(m.src.Workspace, file); {
	case err != nil:
		m.fail("%s: %s: resolve %s: %w; get access to that path, or name another", source, key, quote(file), withoutPath(err))
	case inside != "":
		m.fail("%s: %s: a step could replace %s, because %s is inside the workspace; name one outside it", source, key, quote(file), inside)
	}
}

func (p *parser) checkEndpoint() error {
	socket, _ := get[string](p.layer, keySocket)
	if name, _ := get[string](p.layer, keyDockerContext); socket != "" && name != "" {
		return p.keyError(place{key: keyDockerContext}, errors.New("this file also sets execution.socket, and each names the daemon; remove one of them"))
	}
	return nil
}

func readExecutionMode(raw any) (any, error) { return oneOf(raw, modeContainer, modeHost) }

func readEngine(raw any) (any, error) {
	switch s, _ := raw.(string); s {
	case modeHost:
		return nil, errors.New(`the host is no sandbox, so a file opts in by another key; write mode = "host" instead`)
	case "podman":
		return nil, errors.New(`the engine for Podman is "docker"; choose that, and name Podman's socket in execution.socket`)
	case "runc", "runsc", "gvisor":
		return nil, errors.New(`the engine for runc and gVisor is "oci"; choose that, and set execution.runtime to "runc" or "runsc"`)
	}
	return oneOf(raw, "native", "oci", "docker", "containerd", "kube")
}

// readRuntime insists on the name, by which the engine knows how to drive the program.
func readRuntime(raw any) (any, error) {
	s, _ := raw.(string)
	if s == "runc" || s == "runsc" {
		return s, nil
	}
	s = path.Clean(s)
	if name := path.Base(s); !path.IsAbs(s) || hasControl(s) || !strings.HasPrefix(name, "runc") && !strings.HasPrefix(name, "runsc") {
		return nil, wrongType(raw, `"runc", "runsc", or the absolute path of a program whose name starts with one of them`)
	}
	return s, nil
}

func readSocket(raw any) (any, error) {
	const want = `a path that starts with /, ~/ or unix:///, such as "/run/docker.sock"`
	s, ok := raw.(string)
	file := strings.TrimPrefix(s, "unix://")
	switch {
	case strings.Contains(file, "://"): // it may hold a password, so it is not shown
		return nil, errors.New("only local Unix sockets are supported; write " + want)
	case !ok || hasControl(s) || s != "" && !strings.HasPrefix(file, "/") && !strings.HasPrefix(file, "~/"):
		return nil, wrongType(raw, want)
	}
	return file, nil
}

func readDockerContext(raw any) (any, error) {
	if s, ok := raw.(string); !ok || s != "" && !isName(s, letters+digits, "_.+-") {
		return nil, wrongType(raw, "a name that `docker context ls` shows, in quotes")
	}
	return raw, nil
}

// readSELinuxLabel admits no colon or comma in a type, with which it could carry further options.
func readSELinuxLabel(raw any) (any, error) {
	s, ok := raw.(string)
	name, isType := strings.CutPrefix(s, "type:")
	if ok && (s == "" || s == "disable" || isType && isName(name, letters, "_.")) {
		return s, nil
	}
	return nil, wrongType(raw, `"disable", "type:" and an SELinux type such as "type:container_t", or "" for the engine's own label`)
}

// isName reports whether s starts with one of first, and goes on with letters, digits and marks.
func isName(s, first, marks string) bool {
	return s != "" && len(s) <= maxNameSize && strings.Contains(first, s[:1]) && strings.Trim(s, letters+digits+marks) == ""
}
