package snapshot

import (
	"fmt"
	"path/filepath"
)

const coreutils = `[ arch b2sum base32 base64 basename basenc cat chcon chgrp chmod chown chroot cksum comm cp csplit cut
	date dd df dir dircolors dirname du echo env expand expr factor false fmt fold groups head hostid id install join
	kill link ln logname ls md5sum mkdir mkfifo mknod mktemp mv nice nl nohup nproc numfmt od paste pathchk pinky pr
	printenv printf ptx pwd readlink realpath rm rmdir runcon seq sha1sum sha224sum sha256sum sha384sum sha512sum shred
	shuf sleep sort split stat stdbuf stty sum sync tac tail tee test timeout touch tr true truncate tsort tty uname
	unexpand uniq unlink uptime users vdir wc who whoami yes`

const otherTools = `sh bash find xargs grep egrep fgrep sed awk diff diff3 cmp patch tar gzip gunzip zcat which ps pgrep
	less more pager hostname getent getconf getopt locale flock setsid tput clear git git-upload-pack git-receive-pack git-upload-archive`

const terminals = `ansi dumb linux vt100 vt102 vt220 xterm xterm-color xterm-256color xterm-kitty xterm-ghostty alacritty
	foot wezterm screen screen-256color screen.xterm-256color tmux tmux-256color rxvt rxvt-unicode rxvt-unicode-256color`

const nsswitch = "passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n"

// base plans what every snapshot has. Only the shell is required.
func (g *group) base() error {
	if err := g.executable(location{path: "/bin/sh"}); err != nil {
		return fmt.Errorf("cannot snapshot /bin/sh: %w; use `cordon image import` on this machine", err)
	}
	g.tools(coreutils)
	g.tools(otherTools)
	// Scripts name these by path, whatever PATH prefers.
	g.add("/usr/bin/env", "/bin/bash")
	g.add(glob("/usr", "lib*/coreutils/libstdbuf.so", "lib/*/coreutils/libstdbuf.so")...)
	g.git()
	g.editor()

	g.systemLibraries("libgcc_s.so.1 libnss_files.so.2 libpthread.so.0 libdl.so.2 librt.so.1 libm.so.6")
	for _, dir := range g.systemDirs {
		g.add(glob(dir, "gconv/gconv-modules", "gconv/UTF-*.so", "gconv/UNICODE.so", "gconv/ISO8859-1.so", "gconv/CP1252.so")...)
	}
	for name := range set(terminals) {
		g.add(glob("/", "lib/terminfo/*/"+name, "usr/lib/terminfo/*/"+name, "usr/share/terminfo/*/"+name)...)
	}
	g.add("/usr/lib/locale/C.utf8", "/usr/lib/locale/C.UTF-8", "/etc/services", "/etc/protocols", "/etc/mime.types", "/etc/os-release")
	// localtime leads to the host's own setting.
	g.addExcept("/usr/share/zoneinfo", without("right", "posix", "localtime"))
	g.generate("/etc/nsswitch.conf", []byte(nsswitch))
	return nil
}

// git plans Git's helpers and templates.
func (g *group) git() {
	prefix := "/usr" // for a git on PATH that only wraps the system's
	if at, err := g.locate("git"); err == nil {
		if own := prefixOf(canonical(at.path)); len(glob(own, "lib*/git-core")) > 0 {
			prefix = own
		}
	}
	g.add(prefix+"/bin/git", prefix+"/share/git-core/templates")
	for _, dir := range glob(prefix, "lib*/git-core") {
		// Each of these is megabytes, and useless without a network.
		g.addExcept(dir, without("git-imap-send", "git-http-push", "git-http-fetch", "git-shell", "scalar"))
	}
}

// editor plans the small editors. A large one is a program to name.
func (g *group) editor() {
	for _, name := range []string{"editor", "vi", "nano"} {
		at, err := g.locate(name)
		if err != nil {
			continue
		}
		actual := canonical(at.path)
		if !matches(filepath.Base(actual), "vi", "vim", "vim.tiny", "vim.basic", "nvi", "nano", "ed", "busybox") || g.executable(at) != nil {
			continue
		}
		// Vim stops at a prompt without this file, and the real one needs the whole runtime.
		if matches(filepath.Base(actual), "vi*") {
			for _, defaults := range glob(prefixOf(actual), "share/vim/vim*/defaults.vim") {
				g.generate(defaults, []byte("set nocompatible\n"))
			}
		}
	}
}
