package termtext

import "testing"

func TestProse(t *testing.T) {
	const kept = "a\tb\r\n10\u202fkm 👩\u200d💻\n"
	if got, want := Prose(kept+"\x1b[2J\r\u009b\x9b\u202e"), kept+`\x1b[2J\r\u009b\x9b\u202e`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
