package journal

// Facts are what only some operations have. Like the rest of a record, they hold no arguments and no output.
type Facts struct {
	Session string   `json:"session,omitempty"` // shared by the steps of one call or conversation
	Stage   string   `json:"stage,omitempty"`
	Content *Content `json:"workspace_content,omitempty"`
	Check   *Check   `json:"check,omitempty"`
}

// Content identifies the files that a step found in its workspace.
type Content struct {
	All     string `json:"all"`     // every file that it could read, outside Git's directories
	Sources string `json:"sources"` // those that no .gitignore covers, as a clean checkout has them
}
