// Package reset deletes what Cordon has stored in its home.
//
// The home may be a directory that holds other things. So only names of Cordon's own making are taken,
// and no link or mount is followed. Configuration, logins and the records of `cordon setup` always stay.
package reset

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/home"
	"cordon/internal/journal"
)

// The parts that are told apart.
const (
	records     = "journal"
	evidence    = "evidence"
	stages      = "stages"
	gitWork     = "git-work"
	checkpoints = "checkpoints"
	workspaces  = "workspaces"
	images      = "images"
	leftovers   = "leftovers"
)

// place is a directory, and which of its entries are a part's: those that own accepts, or else the names.
type place struct {
	dir string
	own func(path string) bool
	// The names go together, in an order that leaves a working home after each.
	names []string
}

type part struct {
	name, what string
	places     []place
}

// parts are in the order of deletion: what refers to something goes before it.
func parts(h home.Home) []part {
	byKey := func(dirs ...string) (places []place) {
		for _, dir := range dirs {
			places = append(places, place{dir: dir, own: isKey})
		}
		return places
	}
	inData := func(names ...string) []place { return []place{{dir: h.Data, names: names}} }
	database := func(path string) []string {
		name := filepath.Base(path)
		return []string{name, name + "-wal", name + "-shm", name + "-journal"}
	}
	// A journal with no key would stop every step.
	key := filepath.Base(journal.KeyFile(h.Journal()))
	store := place{dir: h.Images()}
	if holds(h.Images(), "cordon-version") {
		store.names = []string{"index.json", "stacks", "roots", "layers", "blobs", "tmp", "oci-layout", "cordon-version"}
	}
	return []part{
		{"memory", "notes and lessons", inData(database(h.Memory())...)},
		{"conversations", "saved conversations", byKey(h.Sessions())},
		{"artifacts", "plans, reviews and reports", byKey(h.Artifacts())},
		{"approvals", "approvals, and the holds on their targets", byKey(h.Approvals())},
		{"feedback", "what you wrote with /feedback", []place{{dir: h.Feedback(), own: func(path string) bool { return isID(strings.TrimSuffix(path, ".json")) }}}},
		{"dump", "the dump of providers' requests", inData("provider-dump.jsonl")},
		{evidence, "evidence bundles", []place{{dir: h.Evidence(), own: isBundle}}},
		{"dispatches", "the records of dispatches", byKey(h.Dispatches())},
		{checkpoints, "the means to undo agents' runs", byKey(h.Checkpoints())},
		{stages, "stages, and the means to undo them", byKey(h.Stages())},
		{gitWork, "what cut-off steps left", []place{{dir: h.Kept(), own: isID}, {dir: h.Steps(), own: isID}}},
		{"workbenches", "HLM and Energy proposals and revisions", byKey(h.Workbenches())},
		{"skills", "installed skills", append(byKey(h.Skills()), place{dir: h.Skills(), names: []string{"global"}})},
		{"models", "installed language models", []place{{dir: h.Models(), own: isModel}}},
		{workspaces, "image pins and trust grants", byKey(h.Workspaces())},
		{"cache", "build caches and fetched packages", []place{{dir: h.Cache, own: isCache}}},
		{images, "your own image store", []place{store}},
		{records, "the record of operations, and its signing key", inData(append(database(h.Journal()), key+".new", key)...)},
	}
}

// Names lists the parts that can be chosen.
func Names() (names []string) {
	for _, p := range parts(home.Home{}) {
		names = append(names, p.name)
	}
	return names
}

func isHex(path string, length int) bool {
	name := filepath.Base(path)
	return len(name) == length && strings.Trim(name, "0123456789abcdef") == ""
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func isKey(path string) bool { return isHex(path, len(home.Key(""))) && isDir(path) }

// isID knows those of journal.NewID.
func isID(path string) bool { return !journal.IDTime(filepath.Base(path)).IsZero() }

func holds(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

func isBundle(path string) bool {
	return filepath.Base(path) == ".new" || holds(path, "signer.pem") && holds(path, "overview.json")
}

func isModel(path string) bool {
	return filepath.Base(path) == ".work" || holds(path, "manifest.json") && isDir(filepath.Join(path, "files"))
}

func isCache(path string) bool {
	return isKey(path) || isDir(path) && slices.Contains([]string{"engines", "checks", "packages"}, filepath.Base(path))
}
