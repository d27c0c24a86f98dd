package policy

const (
	keyDispatchTools = "dispatch.tools"
	keyMaxWorkers    = "dispatch.max_workers"
	keyMaxConcurrent = "dispatch.max_concurrent"
)

const (
	defaultMaxWorkers    int64 = 100
	defaultMaxConcurrent int64 = 5
)

// Dispatch bounds a team of agents.
type Dispatch struct {
	Tools         bool  // the agent may dispatch workers
	MaxWorkers    int64 // that one dispatch, or one conversation, may ever start
	MaxConcurrent int64 // of those at once
}

func readWorkers(raw any) (any, error) { return integer(raw, 1, 10_000, "workers") }

func (m *merger) dispatch() {
	m.policy.Dispatch = Dispatch{
		Tools:         m.permission(keyDispatchTools, true),
		MaxWorkers:    bounded(m, keyMaxWorkers, defaultMaxWorkers, looserLimit),
		MaxConcurrent: bounded(m, keyMaxConcurrent, defaultMaxConcurrent, looserLimit),
	}
}
