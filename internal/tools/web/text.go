package web

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"cordon/internal/egress"
)

// textOf returns a body as valid UTF-8, and HTML as Markdown.
func textOf(body []byte, contentType string) (string, error) {
	sniffed, _, _ := mime.ParseMediaType(egress.SniffType(body))
	stated, _, _ := mime.ParseMediaType(contentType)
	kind := cmp.Or(stated, sniffed)
	// Source files are served under many types, and text with a stray control character looks like none.
	if !strings.HasPrefix(kind, "text/") && !strings.HasPrefix(sniffed, "text/") {
		return "", fmt.Errorf("the answer is %.80s, which is not text; look for an HTML or text version", kind)
	}
	// Where nothing is stated, the library guesses from the first kilobyte alone.
	if encoding, _, certain := charset.DetermineEncoding(body, contentType); certain || !utf8.Valid(body) {
		var err error
		if body, err = encoding.NewDecoder().Bytes(body); err != nil {
			return "", fmt.Errorf("decode the answer: %w", err)
		}
	}
	text := strings.ToValidUTF8(string(bytes.TrimPrefix(body, []byte("\ufeff"))), "\ufffd")
	if kind == "text/html" || kind == "application/xhtml+xml" {
		return markdown(text)
	}
	return text, nil
}

var (
	unseen     = strings.Fields("script style template svg noscript iframe noembed noframes")
	paragraphs = strings.Fields("p title h1 h2 h3 h4 h5 h6 pre blockquote table dl hr figure")
	lines      = strings.Fields("br div li tr dt dd ul ol section article header footer nav main aside form summary caption option address")
)

// maxAttributes keeps the time linear: at each tag, the tokenizer clears a map that is as large as it has ever been.
const maxAttributes = 1000

// markdown works on tokens and builds no tree, which a page could make far larger than itself.
func markdown(source string) (string, error) {
	var w writer
	var skipping string // the element whose content nobody sees
	var depth int
	for z := html.NewTokenizer(strings.NewReader(source)); z.Next() != html.ErrorToken; {
		switch t := z.Token(); {
		case len(t.Attr) > maxAttributes:
			return "", fmt.Errorf("a tag of the page has more than the limit of %d attributes; look for another page", maxAttributes)
		case skipping != "":
			if t.Data == skipping && t.Type == html.StartTagToken {
				depth++
			} else if t.Data == skipping && t.Type == html.EndTagToken {
				if depth--; depth == 0 {
					skipping = ""
				}
			}
		case t.Type == html.TextToken:
			w.text(t.Data)
		case t.Type == html.StartTagToken && slices.Contains(unseen, t.Data):
			skipping, depth = t.Data, 1
		case t.Type == html.StartTagToken || t.Type == html.SelfClosingTagToken:
			w.start(t)
		case t.Type == html.EndTagToken:
			w.end(t.Data)
		}
	}
	return w.String(), nil
}

// writer holds back space and opening marks until text follows, so that an empty element leaves nothing.
type writer struct {
	strings.Builder
	breaks   int
	space    bool
	marks    string // what starts the next line
	link     string // the target of the open link
	linked   bool   // its text has begun
	verbatim bool
	lists    []int // for each open list its last number, or -1 if it has none
}

func (w *writer) emit(s string) {
	switch {
	case w.Len() == 0:
	case w.breaks > 0:
		w.WriteString("\n\n"[:w.breaks])
	case w.space:
		w.WriteByte(' ')
	}
	if w.WriteString(w.marks); w.link != "" && !w.linked {
		w.linked = true
		w.WriteByte('[')
	}
	w.WriteString(s)
	w.breaks, w.space, w.marks = 0, false, ""
}

func (w *writer) text(s string) {
	if w.verbatim {
		w.WriteString(s)
		return
	}
	const blank = " \t\r\n\f"
	for s != "" {
		word := strings.TrimLeft(s, blank)
		w.space, s = w.space || len(word) < len(s), ""
		if i := strings.IndexAny(word, blank); i >= 0 {
			word, s = word[:i], word[i:]
		}
		if word != "" {
			w.emit(word)
		}
	}
}

func (w *writer) separate(tag string) {
	if slices.Contains(paragraphs, tag) {
		w.breaks = 2
	} else if slices.Contains(lines, tag) {
		w.breaks = max(w.breaks, 1)
	}
}

func (w *writer) start(t html.Token) {
	if w.verbatim {
		if t.Data == "br" {
			w.WriteByte('\n')
		}
		return
	}
	switch w.separate(t.Data); t.Data {
	case "h1", "h2", "h3", "h4", "h5", "h6":
		w.marks = "######"[:t.Data[1]-'0'] + " "
	case "ul":
		w.lists = append(w.lists, -1)
	case "ol":
		w.lists = append(w.lists, 0)
	case "li":
		last, bullet := len(w.lists)-1, "- "
		if last >= 0 && w.lists[last] >= 0 {
			w.lists[last]++
			bullet = fmt.Sprint(w.lists[last], ". ")
		}
		w.marks = strings.Repeat("  ", min(max(last, 0), 4)) + bullet
	case "td", "th":
		w.text(" | ")
	case "code":
		w.emit("`")
	case "pre":
		w.end("a")
		w.emit("```\n")
		w.verbatim = true
	case "img":
		if alt := attribute(t, "alt"); alt != "" {
			w.text("(image: " + alt + ")")
		}
	case "a":
		w.end("a")
		href := attribute(t, "href")
		if scheme, _, _ := strings.Cut(href, ":"); !strings.HasPrefix(href, "#") && scheme != "javascript" && scheme != "data" {
			w.link = href
		}
	}
}

func (w *writer) end(tag string) {
	if w.verbatim {
		if w.verbatim = tag != "pre"; w.verbatim {
			return
		} else if !strings.HasSuffix(w.String(), "\n") {
			w.WriteByte('\n')
		}
		w.WriteString("```")
	}
	switch w.separate(tag); tag {
	case "li", "h1", "h2", "h3", "h4", "h5", "h6":
		w.marks = ""
	case "ul", "ol":
		w.lists = w.lists[:max(len(w.lists)-1, 0)]
	case "code":
		w.WriteByte('`')
	case "a":
		if w.linked {
			w.WriteString("](" + w.link + ")")
		}
		w.link, w.linked = "", false
	}
}

func attribute(t html.Token, name string) string {
	for _, a := range t.Attr {
		if a.Key == name {
			return strings.TrimSpace(a.Val)
		}
	}
	return ""
}
