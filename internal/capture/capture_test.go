package capture

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestKeepsBothEnds(t *testing.T) {
	for _, c := range []struct {
		in, want string
		dropped  int64
	}{{"abcdé", "abcdé", 0}, {"abcd" + strings.Repeat("-", 100) + "wxyz", "abcdwxyz", 100}, {"abcé--éxyz", "abcxyz", 6}} {
		for _, chunk := range []int{1, 3, 1000} {
			b := New(4, 4)
			for rest := c.in; rest != ""; rest = rest[min(chunk, len(rest)):] {
				_, _ = b.Write([]byte(rest[:min(chunk, len(rest))]))
			}
			if got, dropped := b.Text(); got != c.want || dropped != c.dropped || !utf8.ValidString(got) {
				t.Errorf("%q in chunks of %d: got %q and %d dropped", c.in, chunk, got, dropped)
			}
		}
	}
}
