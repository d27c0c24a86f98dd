// Package setup registers `cordon mcp` with an agent's client, and switches off the client's own shell and file tools.
//
// A client's settings are no boundary: its flags, hooks, plugins and other servers still run outside the sandbox.
package setup

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// callLimit, in seconds, keeps a client from giving up on a step before Cordon's own timeout does.
const callLimit = 24 * 60 * 60

// Target says what to register, and for which directories.
type Target struct {
	Program string // the absolute path of cordon
	Home    string // the user's
	Root    string // the workspace, or "" for all of the user's
	Pinned  bool   // cordon would not find Root from a directory in it
	Main    string // the main checkout of the repository around Root, or else Root
}

// Client is a program that can use an MCP server.
type Client struct {
	Name, Title string
	// Remaining says which of its own tools cannot be switched off, or is "".
	Remaining string
	// ProjectNote says what else it takes for a project's settings to apply.
	ProjectNote string

	files func(Target) []file // the server's comes first, so that a failure never leaves the client without tools
}

type syntax int

const (
	strictJSON syntax = iota
	commentedJSON
	tomlSyntax
)

// file is what one file should hold.
type file struct {
	path     string
	project  string // the checkout in one of whose directories it lies, or "" for a file of the user's
	syntax   syntax
	server   []string // the path of Cordon's entry
	fields   []setting
	settings []setting
}

// setting is a value, or with items what a list must include.
type setting struct {
	path  []string
	value any
	items []string
}

func set(value any, path ...string) setting { return setting{path: path, value: value} }

// Clients lists those that can be set up.
var Clients = []Client{
	{
		Name: "claude", Title: "Claude Code", files: claude,
		Remaining: "Claude Code still runs Git outside the sandbox, with its hooks, when it gives a subagent a work tree",
	},
	{
		Name: "codex", Title: "Codex", files: codex,
		Remaining:   "Codex cannot switch off apply_patch; this setup makes its own sandbox read-only, so decline when it asks to edit with that",
		ProjectNote: "Codex reads .codex/config.toml only once you trust the project there",
	},
	{
		Name: "cursor", Title: "Cursor", files: cursor,
		Remaining: "Cursor's editor has no setting in a file that switches off its terminal and file tools, so they still run outside the sandbox; only its command line obeys the deny rules",
	},
	{
		Name: "gemini", Title: "Gemini CLI", files: gemini,
		ProjectNote: "Gemini CLI reads .gemini/settings.json only when it starts at the top of a folder that you trust; elsewhere it keeps its own tools, unless you set it up with --scope user",
	},
	{
		Name: "vscode", Title: "VS Code", files: vscode,
		Remaining: "VS Code's own terminal and file tools cannot be switched off from here, so they still run outside the sandbox; untick them under Configure Tools in the chat",
	},
}

// args leaves a Git work tree for the server to find from where the client starts it,
// since the same settings also serve the repository's other work trees.
func (t Target) args() []string {
	if t.Pinned {
		return []string{"mcp", "--workspace", t.Root}
	}
	return []string{"mcp"}
}

func claude(t Target) []file {
	dir := os.Getenv("CLAUDE_CONFIG_DIR")
	server := file{
		path: filepath.Join(cmp.Or(dir, t.Home), ".claude.json"), server: []string{"mcpServers", "cordon"},
		fields: []setting{set("stdio", "type"), set(t.Program, "command"), set(t.args(), "args")},
	}
	rules := file{
		path: filepath.Join(cmp.Or(dir, filepath.Join(t.Home, ".claude")), "settings.json"),
		settings: []setting{{
			path:  []string{"permissions", "deny"},
			items: []string{"Bash", "PowerShell", "Monitor", "Read", "Edit", "Write", "NotebookEdit", "Glob", "Grep", "EnterWorktree", "ExitWorktree"},
		}},
	}
	if t.Root != "" { // its local scope, which keeps this machine's paths out of the repository
		server.server = slices.Concat([]string{"projects", t.Main}, server.server)
		rules.path, rules.project = filepath.Join(t.Main, ".claude/settings.local.json"), t.Main
	}
	return []file{server, rules}
}

func codex(t Target) []file {
	dir := cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(t.Home, ".codex"))
	if t.Root != "" {
		dir = filepath.Join(t.Root, ".codex")
	}
	// Codex passes on no other variable, and without these the server would miss its policy or its engine,
	// or send notes to another server than the user's embedding model is on.
	variables := []string{
		"CORDON_HOME", "CORDON_POLICY", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "DOCKER_HOST", "DOCKER_CONTEXT",
		"OLLAMA_HOST", "OPENAI_BASE_URL", "OPENAI_API_KEY", "DBUS_SESSION_BUS_ADDRESS",
	}
	return []file{{
		path: filepath.Join(dir, "config.toml"), project: t.Root, syntax: tomlSyntax, server: []string{"mcp_servers", "cordon"},
		fields:   []setting{set(t.Program, "command"), set(t.args(), "args"), set(variables, "env_vars"), set(callLimit, "tool_timeout_sec")},
		settings: []setting{set("read-only", "sandbox_mode"), set(false, "features", "shell_tool"), set(false, "features", "view_image")},
	}}
}

func gemini(t Target) []file {
	return []file{{
		path:    filepath.Join(cmp.Or(t.Root, os.Getenv("GEMINI_CLI_HOME"), t.Home), ".gemini/settings.json"),
		project: t.Root, syntax: commentedJSON, server: []string{"mcpServers", "cordon"},
		fields: []setting{set(t.Program, "command"), set(t.args(), "args"), set(callLimit*1000, "timeout")},
		settings: []setting{{
			path: []string{"tools", "exclude"},
			// Two go by class, since read_file and write_file would exclude Cordon's tools too, as its policy files do.
			items: []string{"run_shell_command", "ReadFileTool", "WriteFileTool", "replace", "read_many_files", "list_directory", "glob", "grep_search"},
		}},
	}}
}

// editorFields name the workspace, since an editor starts a server anywhere,
// and Cordon's variables, since a desktop starts an editor without those of a shell.
func editorFields(t Target, workspace string) []setting {
	fields := []setting{set("stdio", "type"), set(t.Program, "command"), set([]string{"mcp", "--workspace", workspace}, "args")}
	for _, name := range []string{"CORDON_HOME", "CORDON_POLICY"} {
		if value := os.Getenv(name); value != "" {
			fields = append(fields, set(value, "env", name))
		}
	}
	return fields
}

const openFolder = "${workspaceFolder}"

func cursor(t Target) []file {
	dir := filepath.Join(cmp.Or(t.Root, t.Home), ".cursor")
	rules := file{path: filepath.Join(dir, "cli.json"), project: t.Root, settings: []setting{
		{path: []string{"permissions", "allow"}, items: []string{}}, // required
		{path: []string{"permissions", "deny"}, items: []string{"Shell(*)", "Read(**)", "Read(/**)", "Write(**)", "Write(/**)"}},
	}}
	if t.Root == "" {
		own := dir
		if base := os.Getenv("XDG_CONFIG_HOME"); base != "" {
			own = filepath.Join(base, "cursor")
		}
		rules.path = filepath.Join(cmp.Or(os.Getenv("CURSOR_CONFIG_DIR"), own), "cli-config.json")
	}
	return []file{{
		path: filepath.Join(dir, "mcp.json"), project: t.Root, syntax: commentedJSON, server: []string{"mcpServers", "cordon"},
		fields: editorFields(t, cmp.Or(t.Root, openFolder)),
	}, rules}
}

func vscode(t Target) []file {
	dir := filepath.Join(t.Root, ".vscode")
	if t.Root == "" {
		base, _ := os.UserConfigDir()
		dir = filepath.Join(cmp.Or(base, filepath.Join(t.Home, ".config")), "Code/User")
	}
	return []file{{
		path: filepath.Join(dir, "mcp.json"), project: t.Root, syntax: commentedJSON, server: []string{"servers", "cordon"},
		fields: editorFields(t, openFolder),
	}}
}
