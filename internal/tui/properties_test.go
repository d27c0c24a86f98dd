package tui

import (
	"context"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

var awkward = rapid.Custom(func(t *rapid.T) string {
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{
		"word", " ", "\n", "\n", "\r", "\t", "\x1b", "[2J", "\u009b", "\x9b", "\xe8", "語", "👩‍💻", "🇫", "\u0301", "\u0600", "\u200d", "\ufe0f", "\u202e", "\u2028",
		"\U000e0041", "```", "`", "**", "*", "- ", "# ", "> ", "@@ -1", "+", "/", "mode", "              ", strings.Repeat("long語", 9),
	}), 0, 20).Draw(t, "pieces")
	if rapid.IntRange(0, 30).Draw(t, "huge") == 17 {
		pieces = slices.Insert(pieces, len(pieces)/2, strings.Repeat("語x", chunk/4-1))
	}
	return strings.Join(pieces, "")
})

func offline(width, height int) *model {
	m := newModel(context.Background(), new(script))
	m.width, m.height, m.theme, m.status, m.frames = width, height, newTheme(dark), status, func() int64 { return 0 }
	return m
}

func TestEveryFrameFitsAndHoldsOnlyOurStyles(t *testing.T) {
	styles := regexp.MustCompile(`\x1b\[(m|1m|3m|7m|38;5;\d+(;1)?m)`)
	keys := []tea.KeyPressMsg{{Code: tea.KeyUp}, {Code: tea.KeyDown}, {Code: tea.KeyLeft}, {Code: tea.KeyRight}, {Code: tea.KeyBackspace}, {Code: tea.KeyDelete},
		{Code: tea.KeyPgUp}, {Code: tea.KeyPgDown}, {Code: tea.KeyHome}, {Code: tea.KeyTab}, {Code: tea.KeyEscape}, {Code: 'o', Mod: tea.ModCtrl}, {Code: 'w', Mod: tea.ModCtrl}, {Code: '/', Text: "/"}}
	rapid.Check(t, func(t *rapid.T) {
		m := offline(40, 12)
		text := func() string { return awkward.Draw(t, "text") }
		id := func() string { return rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "id") }
		ask := func(c control) { m.ask(&question{control: c, reply: make(chan answer, 1)}) }
		for range 12 {
			switch rapid.IntRange(0, 13).Draw(t, "action") {
			case 0:
				m.width, m.height = rapid.IntRange(0, 60).Draw(t, "width"), rapid.IntRange(1, 30).Draw(t, "height")
			case 1:
				m.transcript.show(screen.Item{ID: id(), Kind: screen.Kind(rapid.IntRange(0, 5).Draw(t, "kind")), Title: text(), Text: text()})
			case 2:
				m.transcript.stream(id(), text())
			case 3:
				m.transcript.remove(id())
			case 4:
				m.paste(strings.ToValidUTF8(text(), ""))
			case 5:
				m.status = screen.Status{Engine: text(), Image: text(), Model: text(), Activity: text(), Stage: text()}
			case 6:
				ask(newApproval(screen.Approval{Title: text(), Reason: text(), Detail: text(), Diff: true}))
			case 7:
				ask(newPicker(screen.Picker{Title: text(), Choices: []screen.Choice{{Label: text(), Detail: text(), Current: true}}}))
			case 8:
				ask(newForm(screen.Form{Title: text(), Prompt: text(), Draft: text(), Options: []string{text()}}))
			default:
				m.press(rapid.SampledFrom(keys).Draw(t, "key"))
			}
			view := m.View()
			rows := strings.Split(styles.ReplaceAllString(view.Content, ""), "\n")
			if len(rows) > m.height || !m.tooSmall() && len(rows) < m.height || view.Cursor != nil && (view.Cursor.X >= m.width || view.Cursor.Y >= m.height) {
				t.Fatalf("%d rows and cursor %v in %dx%d:\n%s", len(rows), view.Cursor, m.width, m.height, view.Content)
			}
			for _, r := range rows {
				obeyed := strings.ContainsFunc(r, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl) })
				if obeyed || !utf8.ValidString(r) || ansi.StringWidthWc(r) > m.width {
					t.Fatalf("at width %d there is the row %q", m.width, r)
				}
			}
		}
	})
}

func TestStreamingInPiecesGivesTheSameLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		streamed := text{syntax: markdown}
		for range 4 {
			piece := awkward.Draw(t, "piece")
			cut := rapid.IntRange(0, len(piece)).Draw(t, "cut")
			for _, part := range []string{piece[:cut], piece[cut:]} {
				streamed.add(part)
				streamed.lines()
			}
		}
		whole := text{source: streamed.source, syntax: markdown}
		if !slices.Equal(streamed.lines(), whole.lines()) {
			t.Fatalf("got %v, want %v", streamed.lines(), whole.lines())
		}
	})
}

func TestTheCursorCrossesADraftTheSameWayInBothDirections(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := editor{text: awkward.Filter(func(s string) bool { return len(s) < chunk/2 }).Draw(t, "text"), width: leastWidth - gutter}
		var stops []int
		for e.cursor < len(e.text) && len(stops) <= len(e.text) {
			stops, e.cursor = append(stops, e.cursor), e.right()
		}
		for _, want := range slices.Backward(stops) {
			if e.cursor = e.left(); e.cursor != want {
				t.Fatalf("Left led to %d, not %d", e.cursor, want)
			}
		}
	})
}

// Allocation stands in for time, since laying out a character allocates its cell.
func TestAFrameCostsTheSameHoweverMuchThereIs(t *testing.T) {
	for name, fill := range map[string]func(m *model, n int){
		"items": func(m *model, n int) {
			m.transcript.reset(slices.Repeat([]screen.Item{{Kind: screen.Answer, Text: "an **answer**"}}, n))
		},
		"lines":    func(m *model, n int) { m.transcript.stream("a", numbered("line %9d", 10*n)) },
		"one line": func(m *model, n int) { m.transcript.stream("a", strings.Repeat("x", n*chunk/10)) },
		"draft":    func(m *model, n int) { m.paste(strings.Repeat("x", n*chunk/10)) },
		"approval": func(m *model, n int) {
			m.ask(&question{control: newApproval(screen.Approval{Detail: strings.Repeat("x", n*chunk/10)})})
		},
	} {
		cost := func(n int) uint64 {
			m := offline(80, 24)
			fill(m, n)
			m.transcript.stream("a", "room to grow")
			m.View()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			m.transcript.stream("a", "more")
			m.View()
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if small, large := cost(100), cost(10000); large > 2*small {
			t.Errorf("%s: a frame allocates %d bytes, and %d with a hundred times as much", name, small, large)
		}
	}
}
