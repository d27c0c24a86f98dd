package web

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

const sample = `<!doctype html><title>A &amp; B</title><style>p { color: red }</style><script>x = "<p>"</script>
<h2>Use <code>go  vet</code></h2><!-- note --><p>See
<a href="/doc"> the <b>manual</b></a>, <a href="#top">top</a><a href="/empty"></a><svg><svg></svg><text>no</text></svg>.<br><img alt=Logo src=x>
<ol><li>one<ul><li><p>inner</ul><li>two</ol>
<pre><code>if a &lt; b {
	<span>run</span>()
}</code></pre><table><tr><th>k<th>v<tr><td>1<td>2</table>`

func TestTextOf(t *testing.T) {
	late := strings.Repeat(" ", 2000) + "é"
	for _, c := range []struct{ kind, body, want string }{
		{"text/html", sample, "A & B\n\n## Use `go vet`\n\nSee [the manual](/doc), top.\n(image: Logo)\n1. one\n\n  - inner\n2. two\n\n" +
			"```\nif a < b {\n\trun()\n}\n```\n\n| k | v\n| 1 | 2"},
		{"text/plain; charset=ISO-8859-1", "caf\xe9", "café"},
		{"text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"application/json", late, late},
		{"application/octet-stream", "<b>source</b>\r\n", "<b>source</b>\r\n"},
		{"", "<html><p>sniffed", "sniffed"},
	} {
		if got, err := textOf([]byte(c.body), c.kind); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v\nwant %q", c.kind, got, err, c.want)
		}
	}
	tag := []byte("<p")
	for i := range maxAttributes + 1 {
		tag = fmt.Appendf(tag, " a%d", i)
	}
	if _, err := textOf(append(tag, '>'), "text/html"); err == nil || !strings.Contains(err.Error(), "attributes") {
		t.Errorf("too many attributes gave %v", err)
	}
	if _, err := textOf([]byte("%PDF-1.7\n"), "application/pdf"); err == nil || !strings.Contains(err.Error(), "application/pdf") {
		t.Errorf("a PDF gave %v", err)
	}
}

func FuzzMarkdownStaysSmallAndValid(f *testing.F) {
	for _, seed := range []string{sample, strings.Repeat("<ol><li>a", 600), "<a href=" + strings.Repeat("x", 99) + ">" + strings.Repeat("<p>a", 99), "<pre>\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if text, err := textOf(body, "text/html"); err != nil && len(body) < 2*maxAttributes || !utf8.ValidString(text) || len(text) > 5*len(body) {
			t.Errorf("got %q, %v", text, err)
		}
	})
}
