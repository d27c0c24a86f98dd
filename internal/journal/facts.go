package journal

// Facts are what only some operations have. Like the rest of a record, they hold no arguments and no output.
type Facts struct {
	Session string   `json:"session,omitempty"` // shared by the steps of one call or conversation
	Stage   string   `json:"stage,omitempty"`
	Content *Content `json:"workspace_content,omitempty"`
	Check   *Check   `json:"check,omitempty"`
	Call    *Call    `json:"call,omitempty"`
	// Confinement is the scope of the role that the operation was kept to.
	Confinement *Confinement `json:"confinement,omitempty"`
	// Proposal is the digest of a workbench's proposal, which covers its script, model, runtime, suite, parent and candidate.
	Proposal string `json:"proposal,omitempty"`
	Trial    *Trial `json:"trial,omitempty"`
	// Decision is that of a dispatch's coordinator.
	Decision *Decision `json:"decision,omitempty"`
	// RestoredFrom is the fingerprint of the key that signed the journal until it was restored.
	RestoredFrom string `json:"restored_from,omitempty"`

	DirHash string       `json:"dir_hash,omitempty"` // of the start directory's path from the top of the workspace
	Bounds  *LimitValues `json:"limit_values,omitempty"`
	Output  *Output      `json:"output,omitempty"` // nil if no command was started
	Usage   *Usage       `json:"usage,omitempty"`  // likewise

	Findings []Finding `json:"findings,omitempty"`
	Summary  *Summary  `json:"findings_summary,omitempty"`
}

// Call is the tool call of a model that an operation belongs to.
type Call struct {
	Tool     string `json:"tool"`
	Mode     string `json:"mode"`
	Approved bool   `json:"approved,omitempty"` // a person was asked, and agreed
}

// Decision is what a dispatch made of a worker or of its work.
type Decision struct {
	Gate    string `json:"gate"` // worker, compete, review, council, handoff or dispatch
	Verdict string `json:"verdict"`
	Worker  string `json:"worker,omitempty"`
	Sources string `json:"sources,omitempty"` // the content that it is about

	Execution   string `json:"execution,omitempty"`
	Conformance string `json:"conformance,omitempty"`
	Quality     string `json:"quality,omitempty"`
}

// Confinement identifies a role's roots, each list as the Hash of its paths in order.
type Confinement struct {
	ReadHash  string `json:"read_hash"`
	WriteHash string `json:"write_hash"`
	ReadOnly  bool   `json:"read_only"`
}

// Trial is what an evaluation made of one attempt at a task.
type Trial struct {
	Task    string   `json:"task"` // the digest of its files
	Attempt int      `json:"attempt"`
	Agent   string   `json:"agent"`
	Shared  bool     `json:"tools_replaceable"`
	Reward  *float64 `json:"reward,omitempty"`
}

// Content identifies the files that a step found in its workspace.
type Content struct {
	All     string `json:"all"`     // every file that it could read, outside Git's directories
	Sources string `json:"sources"` // those that no .gitignore covers, as a clean checkout has them
}

// LimitValues are the limits that a step had. One that nothing enforced is left out.
type LimitValues struct {
	MemoryMB  int64   `json:"memory_mb,omitempty"`
	CPUs      float64 `json:"cpus,omitempty"`
	Pids      int64   `json:"pids,omitempty"`
	TimeoutMS float64 `json:"timeout_ms"`
}

// Output identifies what a command printed, by the ways that it took.
type Output struct {
	Stdout   *Stream `json:"stdout,omitempty"`
	Stderr   *Stream `json:"stderr,omitempty"`
	Combined *Stream `json:"combined,omitempty"` // both, where they shared a file or a pipe
	Terminal *Stream `json:"terminal,omitempty"` // what the user's terminal was sent, with the echo of their keys
}

// Stream identifies the bytes that one destination accepted.
type Stream struct {
	SHA256 string `json:"sha256"` // as sha256sum prints it
	Bytes  int64  `json:"bytes"`
	CutOff bool   `json:"cut_off,omitempty"` // the command printed more, which the destination refused or was still taking
}

// Usage is what a command used. What could not be measured is left out.
type Usage struct {
	WallMS   float64  `json:"wall_ms"`
	UserMS   *float64 `json:"user_cpu_ms,omitempty"`
	SystemMS *float64 `json:"system_cpu_ms,omitempty"`
	// PeakRSS is the most resident memory that any one of its processes had.
	PeakRSS int64 `json:"peak_process_rss_bytes,omitempty"`
}
