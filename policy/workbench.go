package policy

const (
	keyHLMTools    = "hlm.tools"
	keyEnergyTools = "energy.tools"
	keyModelCode   = "energy.model_code"
	keyTokenizer   = "energy.tokenizer"
)

// HLM configures the workbench for a language model's facts.
type HLM struct {
	Tools bool // models are offered its tools
}

// Energy configures the workbench for Hopfield checkpoints.
type Energy struct {
	Tools                bool   // models are offered its tools
	ModelCode, Tokenizer string // absolute paths for the text suite, or ""
}

func readModelCode(raw any) (any, error) { return readOptionalPath(raw, "a directory") }
func readTokenizer(raw any) (any, error) { return readOptionalPath(raw, "a JSON file") }

func (m *merger) workbenches() {
	m.policy.HLM.Tools = m.permission(keyHLMTools, false)
	m.policy.Energy = Energy{Tools: m.permission(keyEnergyTools, false), ModelCode: m.only(keyModelCode, ""), Tokenizer: m.only(keyTokenizer, "")}
}
