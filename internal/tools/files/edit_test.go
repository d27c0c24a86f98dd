package files

import (
	"strings"
	"testing"
)

func TestEdit(t *testing.T) {
	for _, c := range []struct {
		file          string
		edit          editArgs
		want, failure string
	}{
		{file: "a\nb\nc", edit: editArgs{Old: "b\nc", New: "x"}, want: "a\nx"},
		{file: bom + "a\r\nb\r\n", edit: editArgs{Old: "a\nb", New: "x\ny\nz"}, want: bom + "x\r\ny\r\nz\r\n"},
		{file: bom + "a\r\nb", edit: editArgs{Old: bom + "a\r\nb", New: "x\r\ny"}, want: bom + "x\r\ny"},
		{file: "a\r\nb", edit: editArgs{Old: "b", New: "b\nc"}, want: "a\r\nb\r\nc"},
		{file: "a\r\nb\r\n", edit: editArgs{Old: "\nb", New: ""}, want: "a\r\n"},
		{file: "a\r\na\n", edit: editArgs{Old: "a", New: "x\ny", All: true}, want: "x\r\ny\r\nx\ny\n"},
		{file: "a\r\nb\r\n", edit: editArgs{Old: "\r\n", New: "\n", All: true}, want: "a\nb\n"},
		{file: "a\nb\na\n", edit: editArgs{Old: "a", New: "x"}, failure: "2 times, at lines 1, 3;"},
		{file: "aaa", edit: editArgs{Old: "aa", New: "x"}, failure: "2 times"},
		{file: "a\n\tb c\n", edit: editArgs{Old: "    b c", New: "x"}, failure: "tabs or outer line breaks it is at line 2"},
		{file: "a\n", edit: editArgs{Old: "     1\ta", New: "x"}, failure: "leave out the number"},
		{file: "a\nnew\n", edit: editArgs{Old: "old", New: "new"}, failure: "made already"},
		{file: "a\nb\nc\n", edit: editArgs{Old: "b\nd", New: "x"}, failure: "first line is at line 2"},
		{file: "a\rb\r", edit: editArgs{Old: "a\nb", New: "x"}, failure: "CR alone"},
		{file: "a", edit: editArgs{New: "x"}, failure: "is empty"},
		{file: "a", edit: editArgs{Old: "a", New: "a"}, failure: "the same"},
	} {
		got, _, err := c.edit.apply(c.file)
		if got != c.want || (err != nil) != (c.failure != "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%+v on %q: %q, %v", c.edit, c.file, got, err)
		}
	}
}

// An edit of a file as Windows saves it gives what the same edit of the clean file gives, saved likewise.
func FuzzEdit(f *testing.F) {
	f.Add("a\nb\na\n", "a\n", "\nx", true)
	f.Add("a\nb", "\nb", "c\nd", false)
	f.Add("\n\n\n", "\n\n", "", true)
	f.Fuzz(func(t *testing.T, file, old, replacement string, all bool) {
		edit := editArgs{Old: old, New: replacement, All: all}
		clean, _, err := edit.apply(file)
		if strings.ContainsAny(file+old+replacement, "\r"+bom) || !strings.Contains(file, "\n") {
			return
		} else if err == nil && clean != strings.ReplaceAll(file, old, replacement) || err != nil && clean != "" {
			t.Fatalf("got %q, %v", clean, err)
		}
		windows := func(text string) string { return bom + strings.ReplaceAll(text, "\n", "\r\n") }
		if got, _, otherErr := edit.apply(windows(file)); (err == nil) != (otherErr == nil) || err == nil && got != windows(clean) {
			t.Fatalf("got %q, %v; the clean file gave %q, %v", got, otherErr, clean, err)
		}
	})
}
