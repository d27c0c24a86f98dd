package memory

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

func TestSearchUnderstandsWhatPeopleType(t *testing.T) {
	s := open(t, newHome(t), "/a", usual)
	cases := map[string][]string{
		"The deployments are run from the release branch": {"How do we deploy?", "what's the branch for RELEASING", "de\u00adploy"},
		"Le café ferme à Zürich":                          {"cafe", "ZURICH", "cafe\u0301", "ｃａｆｅ"},
		"Die Straße nach Łódź":                            {"strasse", "lodz"},
		"TestParse is flaky":                              {"TestParse", "testparse", "test_parse", "why does the parse test fail?"},
		"Never edit go.mod by hand":                       {"go.mod", "`go.mod`.", "./go.mod"},
		"Go mod":                                          nil,
		"Call fetchHTTPHeaders first":                     {"http", "header"},
		"Shorten long URLs":                               {"url"},
		"数据库迁移在周五进行":                                      {"数据库", "什么时候迁移？", "库"},
		"テストはDockerで実行する":                                 {"テスト", "ﾃｽﾄ", "docker"},
		"배포는 금요일에 합니다":                                    {"배포", "금요일"},
		"ทดสอบระบบทุกวัน":                                 {"ระบบ"},
		"Сборка идёт ночью":                               {"СБОРКА", "идет"},
		"Mark done items with ✅":                          {"✅\ufe0f"},
		"To be or not to be":                              {"to be"},
	}
	for text := range cases {
		add(t, s, said(text))
	}
	for text, queries := range cases {
		for _, query := range queries {
			if found := texts(got(s.Search(t.Context(), query, Reach{}, 1))); !slices.Equal(found, []string{text}) {
				t.Errorf("%q found %q, want %q", query, found, text)
			}
		}
	}
	for _, query := range []string{"", "?!", "What is the weather?", "天气在哪", "りんごはどこ"} {
		if found := got(s.Search(t.Context(), query, Reach{}, 0)); len(found) > 0 {
			t.Errorf("%q found %q", query, texts(found))
		}
	}
}

func TestSearchRanksAcrossScopes(t *testing.T) {
	s := open(t, newHome(t), "/a", everything)
	for _, d := range []Draft{global("rare common"), said("rare x"), said("common one"), global("common two"), said("common and much longer")} {
		add(t, s, d)
	}
	want := []string{"rare common", "rare x", "common two", "common one", "common and much longer"}
	for limit := 1; limit <= len(want); limit++ {
		same(t, texts(got(s.Search(t.Context(), "common rare", Reach{}, limit))), want[:limit])
	}
}

// With counts of words over the whole file, the order would tell which of the two the other project uses.
func TestAnotherProjectsWordsChangeNoResult(t *testing.T) {
	for _, secret := range []string{"apple", "pear"} {
		h := newHome(t)
		mine, theirs := open(t, h, "/a", usual), open(t, h, "/b", usual)
		for _, text := range []string{"apple", "pear", "plum", "fig", "kiwi"} {
			add(t, mine, said(text))
		}
		for i := range DefaultLimit + 1 {
			add(t, theirs, said(fmt.Sprint(secret, " ", i)))
		}
		same(t, texts(got(mine.Search(t.Context(), "apple pear", Reach{AllProjects: true}, 2))), []string{"pear", "apple"})
	}
}

func FuzzAQueryHasNoSyntax(f *testing.F) {
	for _, seed := range []string{
		`"`, `a" OR "b`, "NOT needle", "AND", "NEAR(a b, 2)", "hay*", "*", "^a", "terms:x", "{terms}: -x", "(", "a + b",
		"'; DROP TABLE notes; --", "?1 :a @b", "\x00", "\xff\xfe", "＂a＂", "\u0301", "…‥℀", "ǅ İ ﬃ", strings.Repeat("a.", 2000), strings.Repeat("ﷺ", 1000),
	} {
		f.Add(seed)
	}
	s, err := Open(f.Context(), Options{Home: homeAt(f.TempDir()), Workspace: "/a", Screen: unshielded})
	fixture.Must(f, err)
	f.Cleanup(func() { _ = s.Close() })
	for _, text := range []string{"needle", "haystack7qz"} {
		fixture.Must(f, errOfAdd(s.Add(f.Context(), said(text))))
	}
	f.Fuzz(func(t *testing.T, query string) {
		if len(query) > MaxQuery/2 || strings.Contains(fmt.Sprint(terms(query)), "haystack7qz") {
			return
		}
		for _, q := range []string{query + " needle", "needle " + query} {
			found, err := s.Search(t.Context(), q, Reach{}, 0)
			fixture.Must(t, err)
			same(t, texts(found), []string{"needle"})
		}
	})
}
