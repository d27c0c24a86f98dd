package policy

import "fmt"

// AllowsModel says why a recipe or a plan cannot give a worker this model instead of Agent.Model. "" chooses none.
func (p *Policy) AllowsModel(name string) error {
	if by := p.Project.modelFixedBy; by != "" && name != "" && name != p.Agent.Model {
		return fmt.Errorf("%s allows only the model %s, and not %s; name no model, or that one", by, p.Agent.Model, name)
	}
	return nil
}
