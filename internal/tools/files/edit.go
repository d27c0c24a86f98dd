package files

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"cordon/internal/fileview"
	"cordon/internal/termtext"
	"cordon/internal/tools"
)

type editArgs struct {
	Path string `json:"path" jsonschema:"the file, from the top of the workspace or absolute"`
	Old  string `json:"old_string" jsonschema:"the exact text to replace, with its indentation and without line numbers"`
	New  string `json:"new_string" jsonschema:"what takes its place"`
	All  bool   `json:"replace_all,omitempty" jsonschema:"replace every occurrence; otherwise there must be exactly one"`
}

func editTool() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "edit_file", Title: "Edit a file", Destructive: true,
		Description: "Replace exact text in a UTF-8 file of the workspace. The rest of the file, and its line endings, stay as they are.",
	}, func(ctx context.Context, c *tools.Call, in editArgs) (written, error) {
		var count int
		out, err := change(ctx, c, in.Path, func(was fileview.Version) (content string, err error) {
			switch content = string(was.Data); {
			case !was.Exists:
				return "", syscall.ENOENT
			case strings.Contains(content, "\x00"):
				return "", fmt.Errorf("%w; change it with the shell", errBinary)
			case !utf8.ValidString(content):
				return "", errors.New("it is not UTF-8, so an edit could corrupt it; change it with the shell")
			}
			content, count, err = in.apply(content)
			return content, err
		})
		out.Replaced = count
		return out, err
	})
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// Replace changes the one match of old in a file's text, as edit_file does.
func Replace(file, old, replacement string) (string, error) {
	edited, _, err := editArgs{Old: old, New: replacement}.apply(file)
	return edited, err
}

// apply takes CRLF and LF for one, unless the edit is about just that. New lines end as the one in which their match starts.
func (e editArgs) apply(file string) (edited string, count int, err error) {
	var out strings.Builder
	if rest, marked := strings.CutPrefix(file, bom); marked {
		out.WriteString(bom)
		file, e.Old, e.New = rest, strings.TrimPrefix(e.Old, bom), strings.TrimPrefix(e.New, bom)
	}
	switch e.Old {
	case "":
		return "", 0, errors.New("old_string is empty; give the text to replace, or use write_file")
	case e.New:
		return "", 0, errors.New("old_string and new_string are the same, so there is nothing to change")
	}
	text, old, lf := withLF(file), withLF(e.Old), withLF(e.New)
	crlf := strings.ReplaceAll(lf, "\n", "\r\n")
	literal := old == lf || strings.HasSuffix(old, "\r") || !strings.Contains(file, "\n") && old == e.Old
	if literal {
		text, old, lf, crlf = file, e.Old, e.New, e.New
	}
	first := strings.Index(text, old)
	if count = strings.Count(text, old); count == 0 {
		return "", 0, errors.New("old_string is not in the file; " + whyNot(text, old, lf))
	} else if !e.All && strings.Contains(text[first+1:], old) {
		return "", 0, fmt.Errorf("old_string occurs %d times, at lines %s; add the text around the one that you mean, or set replace_all", max(count, 2), linesOf(text, old))
	} else if len(file)+count*(len(lf)-len(e.Old)) > fileview.MaxSize {
		return "", 0, fileview.ErrTooLarge
	}
	at, lineEnd, replacement := 0, -1, lf
	pass := func(bytes int) { // so many of text
		for ; bytes > 0; bytes, at = bytes-1, at+1 {
			if !literal && strings.HasPrefix(file[at:], "\r\n") {
				at++
			}
		}
	}
	for range count {
		gap, from := strings.Index(text, old), at
		if pass(gap); at > lineEnd {
			ending := at + strings.IndexByte(file[at:], '\n')
			if lineEnd = ending; ending < at { // the last line has none
				ending, lineEnd = strings.LastIndexByte(file, '\n'), len(file)
			}
			if replacement = lf; ending > 0 && file[ending-1] == '\r' {
				replacement = crlf
			}
		}
		out.WriteString(file[from:at])
		out.WriteString(replacement)
		pass(len(old))
		text = text[gap+len(old):]
	}
	out.WriteString(file[at:])
	return out.String(), count, nil
}

// linesOf lists the first lines in which part starts.
func linesOf(text, part string) string {
	var numbers []string
	for number := 1; ; {
		i := strings.Index(text, part)
		if i < 0 {
			return strings.Join(numbers, ", ")
		} else if len(numbers) == termtext.Listed {
			return strings.Join(numbers, ", ") + " and more"
		}
		numbers = append(numbers, strconv.Itoa(number+strings.Count(text[:i], "\n")))
		number, text = number+strings.Count(text[:i+1], "\n"), text[i+1:]
	}
}

// whyNot names the likeliest reason that old is not in text. It quotes nothing of the file.
func whyNot(text, old, replacement string) string {
	unspaced := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\u00a0", "").Replace
	loose, wanted := unspaced(text), strings.Trim(unspaced(old), "\n")
	start, _, _ := strings.Cut(wanted, "\n")
	number, _, numbered := strings.Cut(strings.TrimLeft(old, " "), "\t")
	switch _, err := strconv.Atoi(number); {
	case wanted != "" && strings.Contains(loose, wanted):
		return "but for spaces, tabs or outer line breaks it is at line " + linesOf(loose, wanted) + ", so read that and copy it exactly"
	case strings.Contains(old, "\n") && !strings.Contains(text, "\n") && strings.Contains(text, "\r"):
		return "its lines end in CR alone, so give that in place of each line break"
	case numbered && err == nil:
		return "leave out the number and the tab that read_file puts before each line"
	case strings.TrimSpace(replacement) != "" && strings.Contains(text, replacement):
		return "new_string is at line " + linesOf(text, replacement) + ", so the edit may have been made already"
	case start != "" && strings.Contains(loose, start):
		return "its first line is at line " + linesOf(loose, start) + ", but what follows differs, so read that again"
	}
	return "read the file again, since it may have changed"
}
