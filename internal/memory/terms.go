package memory

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"cordon/internal/shield"
	"cordon/policy"
)

// terms splits a text into what the index holds, in lower case and without accents. No term has any ASCII but
// letters and digits, so FTS5 takes each as one word, which it stems, and none as syntax.
//
// An identifier gives its parts and itself, so that TestParse and test_parse find each other, and go.mod finds
// itself before "go" and "mod". A script without spaces gives each character and each pair.
func terms(text string) []string {
	var all, parts []string
	var word []rune
	var before rune // the last character, if it was of a script without spaces
	endWord := func() {
		if len(word) > 0 {
			pieces := humps(word)
			if all = append(all, pieces...); len(pieces) > 1 {
				all = append(all, strings.Join(pieces, ""))
			}
			parts, word = append(parts, strings.Join(pieces, "")), word[:0]
		}
	}
	endIdentifier := func() {
		if endWord(); len(parts) > 1 {
			all = append(all, strings.Join(parts, ""))
		}
		parts = parts[:0]
	}
	for _, r := range unaccented(text) {
		previous := before
		before = 0
		switch {
		case unspaced(r):
			endIdentifier()
			if all, before = append(all, string(r)), r; previous != 0 {
				all = append(all, string(previous)+string(r))
			}
		case unicode.In(r, unicode.L, unicode.N, unicode.M):
			word = append(word, r)
		case strings.ContainsRune("._-", r):
			endWord()
		case unicode.Is(unicode.So, r) && r != unicode.ReplacementChar: // such as an emoji
			endIdentifier()
			all = append(all, string(r))
		default:
			endIdentifier()
		}
	}
	endIdentifier()
	return all
}

// indexed is what the index gets of a note. Of one with a credential that is only the plain words, whatever
// the policy, or else searching would spell out a text that Shield withholds later.
func indexed(text string) string {
	if shield.New(policy.Shield{Mode: "off", BlockCredentials: true}).Check(text).Withheld {
		text = strings.Join(slices.DeleteFunc(strings.Fields(text), func(field string) bool {
			word := []rune(strings.TrimRight(field, ".,:;"))
			return len(word) == 0 || slices.ContainsFunc(word[1:], func(r rune) bool { return !unicode.IsLetter(r) || unicode.IsUpper(r) })
		}), " ")
	}
	return strings.Join(terms(text), " ")
}

// humps splits a word where its case changes, as in parseHTTPRequest, but not before the plural of URLs.
func humps(word []rune) (pieces []string) {
	start := 0
	for i := 1; i <= len(word); i++ {
		if i == len(word) || unicode.IsUpper(word[i]) && (unicode.IsLower(word[i-1]) ||
			i+2 < len(word) && unicode.IsLower(word[i+1]) && unicode.IsLower(word[i+2])) {
			pieces, start = append(pieces, fold(string(word[start:i]))), i
		}
	}
	return pieces
}

// fold goes by way of upper case, which joins the two sigmas and the Turkish i's.
func fold(word string) string {
	word = strings.ToLower(strings.ToUpper(word))
	for _, pair := range [...][2]string{{"ß", "ss"}, {"æ", "ae"}, {"œ", "oe"}, {"ø", "o"}, {"ł", "l"}, {"đ", "d"}} { // Unicode does not take these apart
		word = strings.ReplaceAll(word, pair[0], pair[1])
	}
	if stem, ok := strings.CutSuffix(strings.TrimSuffix(word, "s"), "yment"); ok { // Porter's stemmer keeps "deployment" from "deploy"
		return stem + "y"
	}
	return word
}

// unaccented drops invisible characters and the marks that people leave out. Those of other scripts spell the word.
func unaccented(text string) string {
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r >= 0xad && (0x300 <= r && r <= 0x36f || 0x591 <= r && r <= 0x6ed && unicode.IsMark(r) || unicode.In(r, unicode.Cf, unicode.Variation_Selector)) {
			return -1
		}
		return r
	}, norm.NFKD.String(text)))
}

// unspaced includes Hangul, whose particles are written as part of the word.
func unspaced(r rune) bool {
	return r >= 0xe00 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

// keywords are a query's terms, each once, and without those that nearly any text has, unless it has no others.
func keywords(query string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(terms(query))))
	if telling := slices.DeleteFunc(slices.Clone(all), isFiller); len(telling) > 0 {
		return telling
	}
	return all
}

const fillers = " a about also am an and any are as at be been but by can could d did do does doing for from had has have he her here him his how" +
	" i if in into is it its just ll m me my of on or our please re s shall she should so some t than that the their them then there these they" +
	" this those to us ve was we were what when where which who whom whose why will with would you your 的 了 是 在 吗 呢 我 你 们 么 什 这 那 和 "

func isFiller(term string) bool {
	if r := []rune(term); len(r) == 1 && unspaced(r[0]) && !unicode.Is(unicode.Han, r[0]) { // only a sound
		return true
	}
	return strings.Contains(fillers, " "+term+" ")
}
