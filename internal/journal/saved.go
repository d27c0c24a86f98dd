package journal

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
)

// maxLine is the longest line of a file of saved heads.
const maxLine = 1 << 20

// compareSaved holds the chain against the first head on each line of a text, such as a log.
// Each gets a new view of the journal, since steps may be adding to both.
func (j *Journal) compareSaved(ctx context.Context, audit Audit, report *Audited) error {
	word := regexp.MustCompile(`cordon-head-v[0-9a-f:]*`)
	lines := bufio.NewScanner(audit.Saved)
	lines.Buffer(nil, maxLine)
	var previous string
	for n := 1; lines.Scan(); n++ {
		text := string(word.Find(lines.Bytes()))
		if text == "" || text == previous {
			continue
		}
		previous = text
		audit.Progress("checking saved heads", 0, 0)
		saved, ok := ParseHead(text)
		if !ok || !saved.signed() {
			report.Add(Fault{Problem: BadHead, Detail: fmt.Sprintf("the saved head on line %d is cut short, altered or from a newer Cordon", n)})
			continue
		}
		var fault Fault
		if err := j.read(ctx, func(t *transaction) error { return t.against(saved, report) }); errors.As(err, &fault) {
			report.Add(fault)
		} else if err != nil {
			return err
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("read the saved heads: a line is longer than %d MiB; give the log as text, with one message on each line", maxLine>>20)
	case err != nil:
		return fmt.Errorf("read the saved heads: %w", err)
	case previous == "":
		return errors.New("there is no saved head to compare with; one is a word that starts with cordon-head-v1, as `cordon journal verify` prints it")
	}
	return nil
}

// against returns a Fault unless the chain still passes through a head that it once had.
func (t *transaction) against(saved Head, report *Audited) error {
	head, err := t.head()
	if err != nil {
		return err
	}
	own := saved.Key == head.Key
	if !own {
		restores, err := t.restores(head)
		if err != nil {
			return err
		}
		var r Restore
		if r, own = restoreOf(restores, saved.Key); own && saved.Last > r.Link && bytes.Equal(saved.Journal, head.Journal) {
			return Fault{Problem: RolledBack, Seq: saved.Last, Detail: fmt.Sprintf("the chain once reached link %d, and was restored from a backup that ended at %d", saved.Last, r.Link)}
		}
	}
	if !own || !bytes.Equal(saved.Journal, head.Journal) {
		return Fault{Problem: Replaced, Detail: fmt.Sprintf("a saved head is of another journal, %x, with the key %s: "+
			"this one replaced it, unless that head is from another user or home", saved.Journal, saved.Key.Fingerprint())}
	}
	pruned, err := t.passesThrough(head, saved)
	if pruned {
		report.HeadsPruned++
	} else if err == nil {
		report.HeadsMatched++
	}
	return err
}

// passesThrough returns a Fault unless the chain that ends in head has the link that saved signed, or retention has taken that.
func (t *transaction) passesThrough(head, saved Head) (pruned bool, err error) {
	hash := head.Base
	if saved.Last >= head.First {
		err = t.one("SELECT (SELECT hash FROM chain WHERE seq = ?)", []any{saved.Last}, &hash)
	}
	switch {
	case err != nil:
		return false, err
	case saved.Last > head.Last:
		return false, Fault{Problem: RolledBack, Seq: saved.Last, Detail: fmt.Sprintf("the chain once reached link %d, and now ends at %d", saved.Last, head.Last)}
	case saved.Last < head.First-1:
		return true, nil
	case !bytes.Equal(hash, saved.Hash):
		return false, Fault{Problem: Rewritten, Seq: saved.Last, Detail: fmt.Sprintf("the chain up to link %d is not the one that a saved head signed", saved.Last)}
	}
	return false, nil
}
