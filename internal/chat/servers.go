package chat

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"cordon/internal/chat/screen"
	"cordon/internal/provider/models"
	"cordon/internal/provider/servers"
	"cordon/policy"
)

// server is the address that Ollama's requests go to.
func (c *Chat) server() (address string, _ error) {
	err := c.withProviders("", func(p *models.Providers) error {
		e, err := p.Endpoint(policy.Ollama)
		address = e.URL
		return err
	})
	return address, err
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
	if err := c.query(ctx, &found, []string{"servers", args[0]}, c.display.notify); err != nil {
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

// setServer offers the server's models, unless it has the present one.
func (c *Chat) setServer(ctx context.Context, address string) error {
	if err := c.keep(); err != nil {
		return err
	}
	var s servers.Server
	c.display.activity("checking the server")
	if err := c.query(ctx, &s, []string{"servers", "use", address}, c.display.notify); err != nil {
		return err
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		return err
	}
	c.display.notify("Ollama's requests now go to " + s.URL)
	if err := c.moveTo(ctx, u.Scheme+"://"+u.Host); err != nil {
		return err
	}
	name, isOllama := strings.CutPrefix(c.currentModel(), policy.Ollama+"/")
	if isOllama && (slices.Contains(s.Models, name) || slices.Contains(s.Models, name+":latest")) {
		return nil
	}
	return c.pickModel(ctx, []string{policy.Ollama})
}
