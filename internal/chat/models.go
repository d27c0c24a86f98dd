package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"cordon/internal/chat/screen"
	"cordon/internal/provider/models"
	"cordon/internal/provider/servers"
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
	} else if err := c.tryModel(ctx, name); err != nil {
		return kept{err}
	}
	c.model, c.named.Model = name, true
	c.display.notify("the model is " + name)
	return errors.Join(c.rest(ctx), c.refresh(ctx))
}

func (c *Chat) tryModel(ctx context.Context, name string) error {
	if _, _, err := policy.SplitModel(name); err != nil {
		return err
	}
	flags := c.boxFlags()
	flags.Model = name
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
	c.display.activity("opening " + name)
	_, err = providers.Open(ctx, name)
	return err
}

// pickModel is /models. One provider's failure leaves the others' models on offer.
func (c *Chat) pickModel(ctx context.Context, args []string) error {
	var listed []models.Listing
	c.display.activity("asking for the models")
	if err := c.query(ctx, &listed, append([]string{"models"}, args...)); len(listed) == 0 || ctx.Err() != nil {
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

// server is the address that Ollama's requests go to.
func (c *Chat) server() (string, error) {
	r := c.runner(c.boxFlags())
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return "", err
	}
	providers, err := models.New(models.For(r, s, nil))
	if err != nil {
		return "", err
	}
	defer providers.Close()
	e, err := providers.Endpoint(policy.Ollama)
	return e.URL, err
}

// chooseServer is /server.
func (c *Chat) chooseServer(ctx context.Context, args []string) error {
	if len(args) > 0 {
		return c.setServer(ctx, args[0])
	}
	address, err := c.server()
	if err == nil {
		c.display.notify("Ollama's requests go to " + address + "; /server URL names another, and /servers looks for one")
	}
	return err
}

// pickServer is /servers. Nothing is contacted before the user has chosen where to look.
func (c *Chat) pickServer(ctx context.Context, args []string) error {
	if len(args) == 0 {
		where, chosen, err := c.display.Pick(ctx, screen.Picker{Title: "Look for Ollama", Choices: []screen.Choice{
			{Value: "local", Label: "On this machine"},
			{Value: "scan", Label: "On the private network", Detail: fmt.Sprintf("asks up to %d addresses", servers.MaxScan)},
			{Value: "use", Label: "At an address that you type"},
		}})
		if !chosen {
			return err
		}
		args = []string{where}
	}
	switch {
	case args[0] == "use" && len(args) == 2:
		return c.setServer(ctx, args[1])
	case args[0] == "use":
		address, sent, err := c.display.Compose(ctx, screen.Form{Title: "Ollama server", Prompt: "Its address, such as http://192.168.1.20:11434", Action: "check and use"})
		if !sent {
			return err
		}
		return c.setServer(ctx, strings.TrimSpace(address))
	case len(args) > 1 || args[0] != "local" && args[0] != "scan":
		return kept{errors.New("/servers takes local, scan, or use URL")}
	}
	var found []servers.Server
	if err := c.query(ctx, &found, []string{"servers", args[0]}); err != nil {
		return err
	}
	current, _ := c.server() // a wrong address marks none
	picker := screen.Picker{Title: "Ollama servers"}
	for _, s := range found {
		detail := fmt.Sprintf("version %.40s, %s", s.Version, english.Plural(len(s.Models), "model", ""))
		picker.Choices = append(picker.Choices, screen.Choice{Value: s.URL, Label: s.URL, Detail: detail, Current: s.URL == current})
	}
	address, chosen, err := c.display.Pick(ctx, picker)
	if !chosen {
		return err
	}
	return c.setServer(ctx, address)
}

// setServer is also the user's word that this conversation may go to the server.
func (c *Chat) setServer(ctx context.Context, address string) error {
	if err := c.keep(); err != nil {
		return err
	}
	var s servers.Server
	c.display.activity("checking the server")
	if err := c.query(ctx, &s, []string{"servers", "use", address}); err != nil {
		return err
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	c.display.notify("Ollama's requests now go to " + s.URL)
	if err := errors.Join(c.rest(ctx), c.refresh(ctx)); err != nil {
		return err
	}
	if v, origin := c.conversation, u.Scheme+"://"+u.Host; !slices.Contains(v.Origins, origin) {
		v.Origins = append(v.Origins, origin)
	}
	name, isOllama := strings.CutPrefix(c.currentModel(), policy.Ollama+"/")
	if isOllama && (slices.Contains(s.Models, name) || slices.Contains(s.Models, name+":latest")) {
		return nil
	}
	return c.pickModel(ctx, []string{policy.Ollama})
}
