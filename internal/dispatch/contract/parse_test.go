package contract_test

import (
	"testing"

	"cordon/internal/dispatch/contract"
	"cordon/internal/testenv/fixture"
)

func TestAMisfitSaysWhatBelongsThere(t *testing.T) {
	for steps, want := range map[string]string{
		`["do"]`:         `"/steps/0" must be an object with text, paths`,
		`[{"step": ""}]`: `no field "/steps/0/step"; the fields there are text, paths`,
		`[{"text": 1}]`:  `"/steps/0/text" must be of the type string`,
		`"do"`:           `"/steps" must be of the type array`,
	} {
		_, err := contract.Contract{Kind: contract.Plan}.Parse([]byte(`{"summary": "s", "steps": ` + steps + `}`))
		fixture.Fails(t, err, want)
	}
}
