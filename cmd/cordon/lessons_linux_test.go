package main

import (
	"testing"
	"time"

	"cordon/internal/memory"
	"cordon/internal/shield"
	"cordon/policy"
)

func TestPruneRemovesOnlyStaleLessons(t *testing.T) {
	u := newUser(t)
	h, root, err := locate(u.dir)
	must(t, err)
	store, err := memory.Open(t.Context(), memory.Options{
		Home: h, Workspace: root, Screen: shield.New(policy.Shield{Mode: "off"}), Access: policy.MemoryAccess{ReadGlobal: true, WriteGlobal: true},
	})
	must(t, err)
	old := time.Now().AddDate(0, 0, -31)
	for _, l := range []memory.Lesson{{Text: "old", Created: old}, {Text: "shared", Created: old, Scope: memory.Global}, {Text: "new"}} {
		l.Evidence = []string{"run-1"}
		_, _, err := store.Propose(t.Context(), l)
		must(t, err)
	}
	must(t, store.Close())

	const texts = " | awk '/^L/ {print $NF}' | sort"
	u.expect("cordon memory prune --dry-run 2>/dev/null"+texts, "old\n")
	u.expect("cordon memory list 2>/dev/null | grep 'proposed, stale'"+texts, "old\nshared\n")
	u.expect("cordon memory prune --stale 2>&1 | grep -v '^[LI]'",
		"cordon: stale lessons that stay, since memory_access allows no change to their scope: 1\nremoved 1 stale lesson\n")
	u.expect("cordon memory list 2>/dev/null"+texts, "new\nshared\n")
}
