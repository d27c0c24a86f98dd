package policy

import (
	"slices"
	"strings"
)

// wrapper describes a program that runs its arguments as a command. Options are
// separated by spaces. One that is not listed leaves the command in doubt, since
// it might take a value.
type wrapper struct {
	name     string
	plain    string // options without a value
	valued   string // options whose value is attached or follows
	optional string // options whose value, if any, is attached
	inert    string // options with which nothing is run
	operands int    // words between the options and the command
	assigns  bool   // NAME=VALUE words may precede the command
}

var wrappers = [...]wrapper{
	{name: "builtin"},
	{name: "busybox", inert: "--list"},
	{name: "command", plain: "-p", inert: "-v -V"},
	{
		name: "env", assigns: true,
		plain:    "-i -0 -v --ignore-environment --null --debug --list-signal-handling",
		valued:   "-u -C -a -P -S --unset --chdir --argv0 --split-string",
		optional: "--block-signal --default-signal --ignore-signal",
	},
	{name: "exec", plain: "-c -l", valued: "-a"},
	{name: "nice", plain: "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", valued: "-n --adjustment"},
	{name: "nohup"},
	{name: "setsid", plain: "-c -f -w --ctty --fork --wait"},
	{name: "stdbuf", valued: "-i -o -e --input --output --error"},
	{
		name: "sudo", assigns: true,
		plain:    "-A -B -b -E -H -k -n -P -S --askpass --background --set-home --non-interactive --preserve-groups --stdin",
		valued:   "-C -D -g -p -R -r -T -t -U -u --chdir --chroot --group --prompt --role --type --user",
		optional: "--preserve-env",
		inert:    "-K -l -V -v --list --validate",
	},
	{name: "time", plain: "-a -p -q -v --append --portability --quiet --verbose", valued: "-f -o --format --output"},
	{name: "timeout", operands: 1, plain: "-f -p -v --foreground --preserve-status --verbose", valued: "-k -s --kill-after --signal"},
	{
		name:     "xargs",
		plain:    "-0 -o -p -r -t -x --null --open-tty --interactive --no-run-if-empty --verbose --exit",
		valued:   "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var",
		optional: "-e -i -l --eof --replace --max-lines",
	},
}

func wrapperFor(name string) (*wrapper, bool) {
	for i := range wrappers {
		if wrappers[i].name == name {
			return &wrappers[i], true
		}
	}
	return nil, false
}

func among(options, option string) bool { return strings.Contains(" "+options+" ", " "+option+" ") }

// option is a wrapper's option with its value, if it has one.
type option struct {
	name  string
	value word
}

// unwrap follows a wrapper to its command, and reports whether it has one.
func (f *finder) unwrap(w *wrapper, words []word, in scope) bool {
	options, args := f.options(w, words)
	placeholder := word{}
	for _, o := range options {
		switch {
		case among(w.inert, o.name) || o.name == "--help" || o.name == "--version":
			return false
		case w.name == "env" && among("-S --split-string", o.name):
			// Its quoting is close to a shell's, but not the same.
			f.unsure(words, "splits a string into a command")
			f.script(words, append([]word{literal("env"), o.value}, args...), in)
			return true
		case w.name == "xargs" && among("-I -i --replace", o.name):
			if placeholder = o.value; placeholder.text == "" {
				placeholder = literal("{}")
			}
		}
	}
	if w.name == "env" && len(args) > 0 && args[0].is("-") {
		args = args[1:]
	}
	args = f.skip(words, args, w.operands)
	for w.assigns && len(args) > 0 && strings.Contains(args[0].prefix, "=") {
		args = f.skip(words, args, 1)
	}
	switch {
	case len(args) == 0:
		return false
	case placeholder.dynamic:
		f.unsure(words, "chooses its placeholder at run time")
	case placeholder.text != "":
		args = replaced(args, placeholder.text)
	case w.name == "xargs":
		args = append(slices.Clip(args), word{text: "...", dynamic: true, many: true})
	}
	f.command(args, in)
	return true
}

// options reads a wrapper's options as getopt does, and returns the words after them.
func (f *finder) options(w *wrapper, words []word) (options []option, args []word) {
	args = words[1:]
	for len(args) > 0 && isOption(args[0].prefix) {
		arg := args[0]
		if args = f.skip(words, args, 1); arg.is("--") {
			break
		}
		for rest := arg.prefix[1:]; rest != ""; {
			name, attached := "-"+rest[:1], rest[1:]
			hasValue := attached != "" || arg.dynamic
			if rest = attached; strings.HasPrefix(arg.prefix, "--") {
				name, attached, hasValue = strings.Cut(arg.prefix, "=")
				rest = ""
			}
			o := option{name: name}
			takesValue := among(w.valued, name) || among(w.optional, name)
			switch {
			case takesValue && hasValue:
				o.value, rest = literal(attached), ""
				o.value.dynamic = arg.dynamic
			case arg.dynamic:
				f.unsure(words, "gets an option at run time")
			case among(w.valued, name) && len(args) > 0:
				o.value, args = args[0], f.skip(words, args, 1)
			case !takesValue && !among(w.plain, name) && !among(w.inert, name) && !among("--help --version", name):
				f.unsure(words, "has the unfamiliar option "+quote(name))
			}
			options = append(options, o)
		}
	}
	return options, args
}

// replaced marks the words in which xargs or find will put its input.
func replaced(words []word, placeholder string) []word {
	words = slices.Clone(words)
	for i, w := range words {
		if !strings.Contains(w.text, placeholder) {
			continue
		}
		w.prefix, _, _ = strings.Cut(w.prefix, placeholder)
		if at := strings.LastIndex(w.suffix, placeholder); at >= 0 {
			w.suffix = w.suffix[at+len(placeholder):]
		}
		w.dynamic = true
		words[i] = w
	}
	return words
}
