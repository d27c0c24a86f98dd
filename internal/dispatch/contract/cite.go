package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"cordon/internal/tomltext"
)

// Cite checks each cited line and quotation against the file that read returns. A scout must cite one for every finding.
// Others may name a path alone, which need not exist: that a file is missing is a finding too.
func (c Contract) Cite(r *Report, read func(path string) ([]byte, error)) error {
	for i, f := range r.Findings {
		if c.Kind != Scout && f.Line == 0 && f.EndLine == 0 && f.Quote == "" {
			continue
		}
		if err := f.check(read); err != nil {
			return BadCitation.Errorf("findings[%d] cites %s: %w; read the file again, or remove a finding that it does not support", i, tomltext.Quote(f.Path), err)
		}
	}
	return nil
}

func (f Finding) check(read func(string) ([]byte, error)) error {
	last := cmp.Or(f.EndLine, f.Line)
	if f.Path == "" || f.Line < 1 || last < f.Line {
		return errors.New("it needs a path, a line from 1, and no end_line before that")
	}
	data, err := read(f.Path)
	if err != nil {
		return err
	}
	var cited strings.Builder
	count := 0
	for line := range bytes.Lines(data) {
		if count++; count > last {
			break
		} else if count >= f.Line && f.Quote != "" {
			cited.Write(line)
		}
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	if count < last {
		return fmt.Errorf("line %d is past its last, %d", last, count)
	} else if !strings.Contains(squeeze(cited.String()), squeeze(f.Quote)) {
		return fmt.Errorf("the quote is not in lines %d to %d", f.Line, last)
	}
	return nil
}
