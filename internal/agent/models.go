package agent

import (
	"cmp"
	"context"

	"cordon/internal/provider/models"
)

// OpenModels opens the chosen model and, if it is another, the one for summaries. vet, if set, may refuse either.
func OpenModels(ctx context.Context, providers *models.Providers, fastName string, vet func(m *models.Model, fast bool) error) (main, fast Model, err error) {
	return OpenNamed(ctx, providers, "", fastName, vet)
}

// OpenNamed is OpenModels with a name, unless that is "", instead of the policy's choice.
func OpenNamed(ctx context.Context, providers *models.Providers, name, fastName string, vet func(m *models.Model, fast bool) error) (main, fast Model, err error) {
	open := func(name string, isFast bool) (Model, error) {
		m, err := providers.Open(ctx, name)
		if err == nil && vet != nil {
			err = vet(m, isFast)
		}
		if err != nil {
			return Model{}, err
		}
		return Model{Model: m, Name: m.Name, ContextTokens: cmp.Or(m.ContextTokens, UsualContext)}, nil
	}
	if name == "" {
		name, err = providers.Choose()
	}
	if err == nil {
		main, err = open(name, false)
	}
	if err == nil && fastName != "" && fastName != name {
		fast, err = open(fastName, true)
	}
	return main, fast, err
}
