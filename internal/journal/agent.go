package journal

// KindAgent is the kind of a turn of the built-in agent. The records of its tool calls start after it, and end before it.
const KindAgent = "agent"
