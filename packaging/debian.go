package main

import (
	"crypto/md5"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cordon/internal/apparmor"
)

// programDir keeps the siblings, which people do not start, off PATH.
const programDir = "usr/libexec/cordon"

var (
	//go:embed debian/control
	control string
	//go:embed debian/postinst
	postinst []byte
	//go:embed debian/postrm
	postrm []byte
)

// debian returns a package in the format of deb(5). Go and Debian call both architectures the same.
func (e edition) debian(arch string, programs, shared tree) ([]byte, error) {
	data := tree{
		"usr/bin/cordon": {link: "../libexec/cordon/cordon"},
		// Not in /etc/apparmor.d, where it would keep an older AppArmor from starting: see postinst.
		"usr/share/cordon/apparmor/cordon": plain([]byte(apparmor.Profile("/" + programDir))),
	}
	data.add(programDir, programs)
	debianNames := strings.NewReplacer("zsh/site-functions/", "zsh/vendor-completions/")
	for name, f := range shared {
		data["usr/share/"+debianNames.Replace(name)] = f
	}
	data["usr/share/doc/cordon/copyright"] = shared["doc/cordon/LICENSE"]

	var sums []byte // for `dpkg --verify`
	var kibibytes int
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if f := data[name]; f.link == "" {
			sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), name)
			kibibytes += (len(f.data) + 1023) / 1024
		}
	}
	// For dpkg, it is a tilde that sorts a pre-release before its release.
	version := strings.ReplaceAll(strings.Replace(e.version, "-", "~", 1), "-", ".")
	meta := tree{
		"control": plain(fmt.Appendf(nil, control, version, arch, kibibytes)), "md5sums": plain(sums),
		"postinst": {data: postinst, mode: 0o755}, "postrm": {data: postrm, mode: 0o755},
	}
	controlTar, err := meta.archive("./", e.time)
	if err != nil {
		return nil, err
	}
	dataTar, err := data.archive("./", e.time)
	if err != nil {
		return nil, err
	}
	out := []byte("!<arch>\n")
	out = e.appendMember(out, "debian-binary", []byte("2.0\n"))
	out = e.appendMember(out, "control.tar.gz", controlTar)
	return e.appendMember(out, "data.tar.gz", dataTar), nil
}

// appendMember adds a file to an ar archive.
func (e edition) appendMember(archive []byte, name string, data []byte) []byte {
	archive = fmt.Appendf(archive, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", name, e.time.Unix(), 0, 0, 0o100644, len(data))
	return append(append(archive, data...), "\n"[:len(data)%2]...)
}
