package confedit

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

var path = []string{"s", "new"}

// Each text becomes its pair by a Set, and comes back by a Delete.
var (
	jsonCases = [][2]string{
		{`{"s": {}}`, "{\"s\": {\n  \"new\": \"v\"\n}}"},
		{`{"s": {"z": 1e0}}`, `{"s": {"z": 1e0, "new": "v"}}`},
		{"\ufeff{\r\n\t\"s\": {\r\n\t\t\"z\": 1 // note\r\n\t}\r\n}", "\ufeff{\r\n\t\"s\": {\r\n\t\t\"z\": 1, // note\r\n\t\t\"new\": \"v\"\r\n\t}\r\n}"},
		{"{\"s\": {\n \"z\": 1,\n /* last */\n}} // end", "{\"s\": {\n \"z\": 1,\n /* last */\n \"new\": \"v\",\n}} // end"},
		{"{\"s\": { // none\n}}", "{\"s\": { // none\n  \"new\": \"v\"\n}}"},
	}
	tomlCases = [][2]string{
		{"[s] # mine\nz = [\n 1, # one\n]\n\n[s.sub]\nx = 1\n", "[s] # mine\nz = [\n 1, # one\n]\nnew = \"v\"\n\n[s.sub]\nx = 1\n"},
		{"\ufeffs.z = 1\r\n[t]\r\n", "\ufeffs.z = 1\r\ns.new = \"v\"\r\n[t]\r\n"},
		{"['" + strings.Repeat("/long", 50) + "']\nt = '''\n[s]\n'''\n[\"s\"]\n", "['" + strings.Repeat("/long", 50) + "']\nt = '''\n[s]\n'''\n[\"s\"]\nnew = \"v\"\n"},
	}
)

func parse(text string, isTOML bool) (Document, error) {
	if isTOML {
		return ParseTOML(text)
	}
	return ParseJSON(text, false)
}

func TestOtherBytesStay(t *testing.T) {
	for isTOML, cases := range map[bool][][2]string{false: jsonCases, true: tomlCases} {
		for _, c := range cases {
			d, err := parse(c[0], isTOML)
			if err != nil {
				t.Fatal(err)
			}
			if err := errors.Join(d.Set(path, "first"), d.Set(path, "v")); err != nil || d.Text() != c[1] {
				t.Errorf("got %q, %v\nwant %q", d.Text(), err, c[1])
			}
			if err := d.Delete(path); err != nil || d.Text() != c[0] {
				t.Errorf("got %q, %v\nwant %q", d.Text(), err, c[0])
			}
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, c := range []struct {
		text   string
		isTOML bool
		cause  string
	}{
		{"{\n\"s\": {\n", false, "line"},
		{"[]", false, "not a JSON object"},
		{`{"s": []}`, false, "s is not an object"},
		{`{"s": {}, "s": {}}`, false, "twice"},
		{"\xff\xfe{\x00}\x00", false, "UTF-8"},
		{strings.Repeat("[", 1<<20), false, "limit"},
		{"a = 1\nb = \n", true, "line 2"},
		{"s = 1", true, "s is not a table"},
		{"\ns = { z = 1 }", true, "line 2: s is an inline table"},
	} {
		d, err := parse(c.text, c.isTOML)
		if err == nil {
			err = d.Set(path, "v")
		}
		if err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%.40q: got %v, want %s", c.text, err, c.cause)
		}
	}
}

func FuzzAnEditChangesOneValue(f *testing.F) {
	for isTOML, cases := range map[bool][][2]string{false: jsonCases, true: tomlCases} {
		for _, c := range cases {
			f.Add(c[0], isTOML)
			f.Add(c[1], isTOML)
		}
	}
	f.Fuzz(func(t *testing.T, text string, isTOML bool) {
		d, err := parse(text, isTOML)
		if err != nil || strings.Contains(text, "nan") {
			return
		}
		others := func() any {
			all, _ := d.Get(nil)
			top, _ := all.(map[string]any)
			rest := map[[2]string]any{}
			for key, value := range top {
				if table, ok := value.(map[string]any); ok && key == "s" {
					for inner, value := range table {
						rest[[2]string{key, inner}] = value
					}
				} else {
					rest[[2]string{key}] = value
				}
			}
			delete(rest, [2]string(path))
			return rest
		}
		before := others()
		if d.Set(path, "v") != nil {
			return
		}
		if got, _ := d.Get(path); got != "v" || !reflect.DeepEqual(before, others()) {
			t.Fatalf("set: %q", d.Text())
		}
		err = d.Delete(path)
		if got, _ := d.Get(path); err != nil || got != nil || !reflect.DeepEqual(before, others()) {
			t.Fatalf("delete: %q, %v", d.Text(), err)
		}
	})
}
