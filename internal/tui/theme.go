package tui

import (
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// ink is the role of a piece of text, which a theme turns into a style.
type ink uint8

const (
	plain ink = iota
	muted
	strong
	slanted
	accent
	chosen
	code
	good
	bad
	caution
	alert
	spelled // a character that is written out, so that it differs from the same letters in the text
	inks
)

// theme holds the escape sequence that begins each ink.
type theme [inks]string

type background int

const (
	unknown background = iota
	dark
	light
)

// newTheme falls back on the terminal's own palette, which suits whatever background it has.
func newTheme(b background) *theme {
	var none ansi.Style
	colour := func(own ansi.BasicColor, onDark, onLight ansi.IndexedColor) ansi.Style {
		return none.ForegroundColor([]ansi.Color{own, onDark, onLight}[b])
	}
	blue, amber := colour(ansi.Cyan, 75, 25), colour(ansi.Magenta, 179, 130)
	styles := map[ink]ansi.Style{
		muted: colour(0, 245, 242), strong: none.Bold(), slanted: none.Italic(true), spelled: none.Reverse(true),
		accent: blue, chosen: blue.Bold(), caution: amber, alert: amber.Bold(),
		code: colour(ansi.Cyan, 116, 24), good: colour(ansi.Green, 114, 28), bad: colour(ansi.Red, 210, 124),
	}
	if b == unknown {
		styles[muted] = none.Faint()
	}
	t := new(theme)
	for i, style := range styles {
		t[i] = style.String()
	}
	return t
}

// guessBackground reads COLORFGBG, for terminals that do not answer when asked.
func guessBackground(colours string) background {
	n, err := strconv.Atoi(colours[strings.LastIndexByte(colours, ';')+1:])
	switch {
	case err != nil:
		return unknown
	case n == 7 || n > 8:
		return light
	}
	return dark
}

// paint is the only source of escape sequences in a frame.
func (t *theme) paint(r row) string {
	var b strings.Builder
	current := plain
	for _, c := range r {
		if c.ink != current {
			if current != plain {
				b.WriteString(ansi.ResetStyle)
			}
			current = c.ink
			b.WriteString(t[current])
		}
		b.WriteString(c.text)
	}
	if current != plain {
		b.WriteString(ansi.ResetStyle)
	}
	return b.String()
}
