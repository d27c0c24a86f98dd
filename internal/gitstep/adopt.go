package gitstep

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

// Adopt treats the Git directory that a step made in a workspace without one, now renamed to made, as
// that step's private directory. It makes an empty real one, into which Publish brings the data.
func Adopt(dir, workspace, made string, hidden []string, user sandbox.User) (*Step, error) {
	r := newRepo(dir, 0, origin{WorkTree: workspace, Common: workspace + "/.git"})
	return r.adopt(dir, made, hidden, user)
}

// AdoptStaged is Adopt for the .git in files, a copy of the workspace. The new Git directory is .git in dir.
func AdoptStaged(dir, workspace, files string, hidden []string, user sandbox.User) (*Step, error) {
	r := newRepo(dir, 0, origin{WorkTree: workspace, Common: dir + "/.git"})
	r.checkout = files
	return r.adopt(dir, ".git", hidden, user)
}

func (r *repo) adopt(dir, made string, hidden []string, user sandbox.User) (*Step, error) {
	work, err := r.openFiles()
	if err != nil {
		return nil, err
	}
	defer work.Close()
	root, err := os.OpenRoot(filepath.Dir(r.Common))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	config, err := rootfile.Read(work, made+"/config", gitconfig.MaxSize)
	if err != nil {
		return nil, err
	}
	entries, err := gitconfig.Parse(config)
	if err != nil {
		return nil, err
	}
	r.private, r.HashSize = filepath.Join(r.checkout, made), sha1.Size
	r.config = slices.DeleteFunc(entries, func(e gitconfig.Entry) bool { return !gitconfig.Inert(e) })
	if gitconfig.Last(r.config, "extensions.objectformat") == "sha256" {
		r.HashSize = sha256.Size
	}
	files, _, err := readTree(r.private, "")
	if err != nil {
		return nil, err
	}
	head := strings.TrimSpace(string(files["HEAD"].data))
	if files["reftable/tables.list"].data != nil || !strings.HasPrefix(head, symbolic) || !publishable("HEAD", head, r.HashSize) {
		return nil, errors.New("its HEAD does not name a branch in Git's files format")
	}
	fresh := tree{"HEAD": {data: []byte(head + "\n"), mode: 0o644}, "config": {data: gitconfig.Encode(r.config), mode: 0o644}}
	err = root.Mkdir(".git", 0o777)
	for _, name := range []string{"refs/heads", "refs/tags", "objects/info", "objects/pack", "hooks", "info"} {
		if err == nil {
			err = root.MkdirAll(".git/"+name, 0o777)
		}
	}
	for name, f := range fresh {
		if err == nil {
			err = root.WriteFile(".git/"+name, f.data, 0o666)
		}
	}
	if err := errors.Join(err, os.MkdirAll(r.dir, 0o700)); err != nil {
		return nil, fmt.Errorf("make a Git directory: %w", err)
	}
	if err := r.read(Checkout); err != nil {
		return nil, err
	}
	r.given, r.hidden = maps.Clone(fresh), r.relatives(hidden)
	for _, template := range []string{"description", "info/exclude"} { // not worth a report
		if f, ok := files[template]; ok {
			r.given[template] = f
		}
	}
	return &Step{dir: dir, root: r.WorkTree, access: Checkout, user: user, repos: []*repo{r}}, nil
}
