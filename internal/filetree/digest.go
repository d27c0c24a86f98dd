package filetree

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
)

var emptySum = sha256.Sum256(nil)

// Digest identifies the entries that keep accepts. It is the SHA-256 of, for each in order, a letter, its path, a zero
// byte, a file's sum in hexadecimal or a link's target, and a zero byte. The letter is d, l, f, x for an executable
// file, or o for an opaque entry.
func (t Tree) Digest(keep func(*Entry) bool) string {
	h := sha256.New()
	w := bufio.NewWriter(h)
	for i := range t {
		e := &t[i]
		if e.Path == Top || e.IsSpecial() || !keep(e) {
			continue
		}
		letter, content := "f", hex.EncodeToString([]byte(e.Sum))
		switch {
		case e.Opaque:
			letter, content = "o", ""
		case e.IsDir():
			letter = "d"
		case e.IsLink():
			letter, content = "l", e.Sum
		case e.Mode&0o100 != 0:
			letter = "x"
		}
		_, _ = w.WriteString(letter + e.Path + "\x00" + content + "\x00") // a hash takes everything
	}
	_ = w.Flush()
	return "sha256:" + hex.EncodeToString(h.Sum(nil))
}
