package linkpath_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/linkpath"
)

func TestEnters(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.Mkdir(root+"/work", 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"in": "work", "work/out": "../other", "loop": "loop", "work/loop": "../loop"} {
		if err := os.Symlink(target, root+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	const fails = "an error"
	for path, want := range map[string]string{
		"work": "work", "work/absent": "work/absent", "in/a": "work/a", "work/out/a": "work/out", "work/loop": "work/loop",
		"workshop": "", "work/../other": "", "loop/a": fails,
	} {
		inside, err := linkpath.Enters(root+"/work", root+"/"+path)
		got := strings.TrimPrefix(inside, root+"/")
		if err != nil {
			got += fails
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
	if _, err := linkpath.Enters(root, "work"); err == nil {
		t.Error("a relative path was judged")
	}
	if inside, err := linkpath.Enters("", root); inside != "" || err != nil {
		t.Errorf("without a directory: %q, %v", inside, err)
	}
}
