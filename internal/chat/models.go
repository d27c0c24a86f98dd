package chat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"cordon/internal/chat/screen"
	"cordon/internal/provider/models"
	"cordon/policy"
)

func (c *Chat) currentModel() string { return cmp.Or(c.model, c.setting.Policy.Agent.Model) }

// chooseModel is /model.
func (c *Chat) chooseModel(ctx context.Context, args []string) error {
	if len(args) > 0 {
		return c.setModel(ctx, args[0])
	} else if c.currentModel() == "" {
		return errors.New("no model is chosen; pick one with /models, or name one with /model PROVIDER/NAME")
	}
	c.display.notify("the model is " + c.currentModel() + "; /models offers the others")
	return nil
}

// setModel keeps the present model unless the new one opens.
func (c *Chat) setModel(ctx context.Context, name string) error {
	if err := c.keep(); err != nil {
		return err
	} else if _, _, err := policy.SplitModel(name); err != nil {
		return kept{err}
	}
	var origin string
	c.display.activity("opening " + name)
	err := c.withProviders(name, func(p *models.Providers) error {
		m, err := p.Open(ctx, name)
		if err == nil {
			origin = m.Endpoint.Origin
		}
		return err
	})
	if err != nil {
		return err
	}
	c.model = name
	c.display.notify("the model is " + name + ", at " + origin)
	return c.moveTo(ctx, origin)
}

// moveTo follows the user's choice of a model or a server, which is their word that the conversation may go there.
func (c *Chat) moveTo(ctx context.Context, origin string) error {
	err := c.rest(ctx)
	if v := c.conversation; !slices.Contains(v.Origins, origin) {
		v.Origins = append(v.Origins, origin)
	}
	return errors.Join(err, c.refresh(ctx))
}

// withProviders gives them to use under the policy of this moment, which must allow model, if one is named.
func (c *Chat) withProviders(model string, use func(*models.Providers) error) error {
	flags := c.boxFlags()
	flags.Model = model
	r := c.runner(flags)
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return err
	}
	providers, err := models.New(models.For(r, s, c.display.notify))
	if err != nil {
		return err
	}
	defer providers.Close()
	return use(providers)
}

// pickModel is /models. One provider's failure leaves the others' models on offer.
func (c *Chat) pickModel(ctx context.Context, args []string) error {
	var listed []models.Listing
	c.display.activity("asking for the models")
	notify := func(notice string) { // a provider that was never set up matters only if there is nothing to pick
		if len(listed) == 0 || !strings.Contains(notice, ": no key; ") {
			c.display.notify(notice)
		}
	}
	if err := c.query(ctx, &listed, append([]string{"models"}, args...), notify); len(listed) == 0 || ctx.Err() != nil {
		return err
	} else if err != nil {
		c.display.notify(c.reword(err).Error())
	}
	picker := screen.Picker{Title: "Models"}
	for _, m := range listed {
		var facts []string
		if m.ContextTokens > 0 {
			facts = append(facts, humanize.Comma(m.ContextTokens)+" tokens of context")
		}
		if m.Refused {
			facts = append(facts, "cloud, which network.mode refuses")
		} else if m.Cloud {
			facts = append(facts, "cloud")
		}
		picker.Choices = append(picker.Choices, screen.Choice{Value: m.Name, Label: m.Name, Detail: strings.Join(facts, "; "), Current: m.Name == c.currentModel()})
	}
	name, chosen, err := c.display.Pick(ctx, picker)
	if !chosen {
		return err
	}
	return c.setModel(ctx, name)
}
