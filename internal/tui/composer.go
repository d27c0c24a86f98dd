package tui

import (
	"slices"
	"strings"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

// composer is the editor for tasks and commands, with its history and its suggestions.
type composer struct {
	editor
	commands func() []screen.Command

	history []string
	back    int            // how many entries Up has gone back
	left    map[int]string // the texts as they were left while browsing; 0 is the draft

	suggestions list
	stem        string // the draft up to the word that is being completed
	usage       string // of a command that has been named, and takes free arguments
}

// take empties the composer for a text that is sent.
func (c *composer) take() string {
	sent := c.text
	c.remember(sent)
	c.replace("")
	return sent
}

func (c *composer) remember(s string) {
	if n := len(c.history); n == 0 || c.history[n-1] != s {
		c.history = append(c.history, s)
	}
}

// replace sets the draft, and ends any browsing.
func (c *composer) replace(s string) {
	c.set(s)
	c.back, c.left = 0, nil
	c.hide()
}

// giveBack puts texts that were not sent before whatever has been typed since.
func (c *composer) giveBack(texts ...string) {
	if len(texts) > 0 {
		c.replace(strings.Join(slices.DeleteFunc(append(texts, c.text), func(s string) bool { return s == "" }), "\n"))
	}
}

func (c *composer) hide() { c.suggestions, c.usage = list{}, "" }

func (c *composer) suggesting() bool { return len(c.suggestions.options) > 0 }

func (c *composer) press(key tea.KeyPressMsg) {
	before := c.text
	switch name := key.String(); {
	case c.suggesting() && (name == "up" || name == "shift+tab"):
		c.suggestions.step(-1)
	case c.suggesting() && name == "down":
		c.suggestions.step(1)
	case c.suggesting() && name == "tab":
		c.fill(true)
	case name == "tab":
		c.suggest()
	case name == "up" || name == "down":
		if !c.climb(name == "down") {
			c.recall(name == "up")
		}
	default:
		if c.editor.press(key); c.text != before {
			c.suggest()
		}
	}
}

// recall never leaves a draft of several lines, whose first and last row the cursor merely stops at.
func (c *composer) recall(older bool) {
	to := c.back - 1
	if older {
		to = c.back + 1
	}
	if to < 0 || to > len(c.history) || c.back == 0 && strings.Contains(c.text, "\n") {
		return
	}
	if c.left == nil {
		c.left = map[int]string{}
	}
	c.left[c.back] = c.text
	s, visited := c.left[to]
	if !visited {
		s = c.history[len(c.history)-to]
	}
	c.back = to
	c.set(s)
	c.hide()
}

// suggest lists what may complete the draft's last word: an exact match, then those that begin with it.
func (c *composer) suggest() {
	c.hide()
	if !strings.HasPrefix(c.text, "/") || len(c.text) > chunk || strings.Contains(c.text, "\n") {
		return
	}
	c.stem = c.text[:max(strings.LastIndexByte(c.text, ' '), 0)+1]
	word, path, commands := strings.ToLower(c.text[len(c.stem):]), "/", c.commands()
	for _, name := range strings.Fields(c.stem[1:]) {
		i := slices.IndexFunc(commands, func(command screen.Command) bool { return command.Name == name })
		if i < 0 {
			return
		}
		if path, c.usage = path+name+" ", ""; commands[i].Usage != "" {
			c.usage = path + commands[i].Usage
		}
		commands = commands[i].Sub
	}
	var ranks [3][]option
	for _, command := range commands {
		o := option{value: command.Name, label: strings.TrimSpace(path + command.Name + " " + command.Usage), detail: command.Summary}
		if command.Usage != "" || len(command.Sub) > 0 {
			o.value += " "
		}
		switch name := strings.ToLower(command.Name); {
		case name == word:
			ranks[0] = append(ranks[0], o)
		case strings.HasPrefix(name, word):
			ranks[1] = append(ranks[1], o)
		case c.stem == "/" && strings.Contains(name, word):
			ranks[2] = append(ranks[2], o)
		}
	}
	c.suggestions.options = slices.Concat(ranks[:]...)
}

// completion is the draft with the highlighted suggestion, and a space if arguments may follow.
func (c *composer) completion() string {
	return c.stem + c.suggestions.options[c.suggestions.selected].value
}

// partial reports whether Enter would fill, and not send.
func (c *composer) partial() bool {
	return c.suggesting() && strings.TrimSpace(c.completion()) != c.text
}

// fill goes on to the command's arguments only if asked to, so that Enter after Enter runs what was shown.
func (c *composer) fill(arguments bool) {
	filled := c.completion()
	if !arguments {
		filled = strings.TrimSpace(filled)
	}
	c.set(filled)
	c.suggest()
}
