package snapshot

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
)

// rust plans a Rust toolchain, and the C compiler that it links with.
func (p *plan) rust(at location, actual string) (bool, error) {
	prefix := prefixOf(actual)
	if !matches(filepath.Base(actual), "cargo", "rustc", "rustdoc", "rustfmt", "cargo-clippy", "cargo-fmt") || !isDir(prefix+"/lib/rustlib") {
		return false, nil
	}
	g := p.group("rust " + prefix)
	if p.first("rust " + prefix) {
		g.addExcept(prefix+"/lib/rustlib", without("src", "rustc-src"))
		g.add(glob(prefix, "bin/cargo", "bin/rustc", "bin/rustdoc", "bin/rustfmt", "bin/cargo-fmt", "bin/cargo-clippy", "bin/clippy-driver")...)
		if cc, err := p.locate("cc"); err == nil {
			_ = p.compilerOnly(cc)
		}
	}
	return true, g.executable(at)
}

// rustup finds the toolchain that one of rustup's proxies would run.
func (h *host) rustup() ([]string, error) {
	home := h.dirVar("RUSTUP_HOME", ".rustup")
	var config struct {
		Default   string `toml:"default_toolchain"`
		Overrides map[string]string
	}
	_, _ = toml.Decode(h.read(home+"/settings.toml"), &config) // a malformed file selects nothing
	name := h.vars["RUSTUP_TOOLCHAIN"]
	for _, dir := range h.upward() {
		name = cmp.Or(name, config.Overrides[dir], rustChannel(h.read(dir+"/rust-toolchain")), rustChannel(h.read(dir+"/rust-toolchain.toml")))
	}
	name = cmp.Or(name, config.Default)
	for _, dir := range glob(home, "toolchains/*") {
		// An installed toolchain's name ends in its host's triple; a date before that makes it another one.
		rest, ok := strings.CutPrefix(filepath.Base(dir), name)
		if ok && name != "" && (rest == "" || matches(rest, "-[a-z]*-linux-*")) {
			return []string{dir + "/bin"}, nil
		}
	}
	return nil, fmt.Errorf("rustup selects the toolchain %q, which is not installed; install it", name)
}

func rustChannel(text string) string {
	var file struct{ Toolchain struct{ Channel string } }
	if _, err := toml.Decode(text, &file); err != nil {
		return strings.TrimSpace(text) // the older form is just the name
	}
	return file.Toolchain.Channel
}
