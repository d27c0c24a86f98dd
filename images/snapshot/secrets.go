package snapshot

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cordon/internal/linkpath"
)

func set(words string) map[string]bool {
	m := map[string]bool{}
	for _, word := range strings.Fields(words) {
		m[word] = true
	}
	return m
}

// Nothing at or below one of these names is copied.
var privateNames = set(`.git .hg .svn .ssh .gnupg .aws .azure .kube .docker .gcloud .oci .password-store .terraform.d .pki
	.npmrc npmrc .yarnrc .yarnrc.yml .pnpmrc pip.conf pip.ini .pypirc uv.toml .condarc .gemrc .netrc _netrc
	.gitconfig gitconfig .git-credentials .pgpass .my.cnf .htpasswd .s3cfg .boto .vault-token .terraformrc .dockercfg .envrc
	.bashrc .bash_profile .profile .zshrc`)

// These names are private as files only: a virtualenv may be called .env, and many packages "credentials".
var privateFiles = set(`.env credentials .credentials credentials.json .credentials.json credentials.toml credentials.yml
	credentials.yaml credentials.ini credentials.csv credentials.txt credentials.db credentials.tfrc.json
	application_default_credentials.json auth.json auth.toml secrets.json secrets.toml secrets.yml secrets.yaml
	kubeconfig id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk`)

var privateExtensions = set(".env .p12 .pfx .jks .keystore .ppk .kdbx .tfstate .keytab")

// Source code that quotes a key is a parser or a test, and leaving it out would break its package.
var sourceExtensions = set(".go .py .pyi .js .mjs .cjs .ts .rb .rs .c .h .pm .pod .md .rst .html")

// private reports whether a canonical path must stay out of every image.
func (h *host) private(path string) bool {
	if withinAny(path, "/proc", "/sys", "/run/secrets", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/cordon") ||
		linkpath.Within("/dev", path) && !linkpath.Within("/dev/shm", path) ||
		strings.HasPrefix(path, "/etc/shadow") || strings.HasPrefix(path, "/etc/gshadow") ||
		h.store != "" && linkpath.Within(h.store, path) {
		return true
	}
	return slices.ContainsFunc(strings.Split(path, "/"), func(name string) bool { return privateNames[name] }) ||
		privateFile(filepath.Base(path)) && !isDir(path)
}

func privateFile(name string) bool {
	return privateFiles[name] || privateExtensions[filepath.Ext(name)] || strings.HasPrefix(name, ".env.") ||
		strings.HasPrefix(name, ".") && strings.HasSuffix(name, "_history")
}

// sniffSize is how much of each file is searched for a private key.
const sniffSize = 64 << 10

// The header alone is not enough: tools that handle keys mention it.
var keyBlock = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----(\s|\\[rn])+([A-Za-z0-9+/]|$)`)
})

// holdsKey reports whether a file that starts with start is text with a private key in it.
func holdsKey(path string, start []byte) bool {
	return !sourceExtensions[filepath.Ext(path)] && bytes.Contains(start, []byte("PRIVATE KEY")) &&
		bytes.IndexByte(start, 0) < 0 && keyBlock().Match(start)
}
