package providercli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/egress"
	"cordon/internal/provider/exchange"
	"cordon/internal/provider/models"
	"cordon/internal/provider/ollama"
	"cordon/internal/provider/servers"
	"cordon/policy"
	"cordon/runner"
)

// CompleteServers makes cmd `cordon servers`.
func CompleteServers(app *cli.App, cmd *cobra.Command) {
	cmd.AddCommand(
		define(app, &cobra.Command{Use: "local", Short: "Look for Ollama on this machine", Args: cli.Arguments(0, 0)},
			func(ctx context.Context, s *session, _ []string) error {
				return s.find(ctx, "local", servers.Loopback())
			}),
		define(app, &cobra.Command{
			Use: "scan", Short: "Look for Ollama on the private networks that this machine is on", Args: cli.Arguments(0, 0),
			Long: "Ask up to 255 addresses of the private IPv4 networks that this machine is on for Ollama's version and models.\nIt selects no server and grants nothing.",
		}, scan),
		define(app, &cobra.Command{
			Use: "use URL", Short: "Check a server, and send Ollama's requests to it from now on",
			Example: "  cordon servers use http://192.168.1.20:11434",
			Args: cobra.MatchAll(cli.Arguments(1, 1), func(cmd *cobra.Command, args []string) error {
				if _, err := policy.ServiceURL(models.OllamaAddress(args[0])); err != nil {
					return cli.Usage(cmd, "%v", err)
				}
				return nil
			}),
		}, use),
	)
}

func scan(ctx context.Context, s *session, _ []string) error {
	addresses, more, err := servers.Attached()
	if err != nil {
		return err
	} else if len(addresses) == 0 {
		return errors.New("this machine is on no private IPv4 network; try `cordon servers local`, or name a server with `cordon servers use URL`")
	} else if more {
		s.Notify(fmt.Sprintf("the attached networks have more addresses than the %d that a scan covers; name any other with `cordon servers use URL`", len(addresses)))
	}
	return s.find(ctx, "scan", addresses)
}

// connect journals work with a transport.
func (s *session) connect(ctx context.Context, args []string, do func(*egress.Transport) error) error {
	t, err := egress.New(models.For(s.runner, s.setting, nil).Egress)
	if err != nil {
		return err
	}
	defer t.Close()
	return s.record(ctx, "servers", args, func() error { return do(t) })
}

func (s *session) find(ctx context.Context, how string, addresses []netip.Addr) error {
	var found []servers.Server
	var refused int
	err := s.connect(ctx, []string{how}, func(t *egress.Transport) (err error) {
		found, refused, err = servers.Find(ctx, t, addresses, func(done, total int64) { s.Meter.Update("looking for Ollama", done, total) })
		return err
	})
	if err != nil {
		return err
	}
	if refused > 0 {
		s.Notify(fmt.Sprintf("the network policy refused %d of %d addresses", refused, len(addresses)))
	}
	if len(found) == 0 {
		err = errors.New("no Ollama server answered at port " + ollama.Port + "; start one with `ollama serve`, or name one with `cordon servers use URL`")
	}
	if s.asJSON {
		return errors.Join(s.JSON(found), err)
	} else if err != nil {
		return err
	}
	rows := [][]string{{"SERVER", "VERSION", "MODELS"}}
	for _, server := range found {
		rows = append(rows, []string{server.URL, fmt.Sprintf("%.40s", server.Version), strconv.Itoa(len(server.Models))})
	}
	return s.Table(rows)
}

func use(ctx context.Context, s *session, args []string) error {
	address, err := policy.ServiceURL(models.OllamaAddress(args[0]))
	if err != nil {
		return err
	}
	u, err := url.Parse(address)
	if err != nil {
		return err
	}
	managed, err := runner.ManagedPolicy()
	if err != nil {
		return err
	}
	origin, grant := u.Scheme+"://"+u.Host, ""
	if egress.PrivateIPv4(u.Hostname()) && !slices.Contains(s.setting.Policy.Network.PrivateOrigins, origin) {
		grant = origin
	}
	var server servers.Server
	err = s.connect(ctx, []string{"use", address}, func(t *egress.Transport) (err error) {
		if fixed := managed.Providers.Ollama; fixed != "" && fixed != address {
			return fmt.Errorf("%w: managed policy %s makes %s the only server; ask your administrator to change it",
				egress.ErrRefused, managed.Setting("providers.ollama.base_url").Source, fixed)
		}
		if server, err = servers.Probe(ctx, t, address); err != nil {
			const fix = "check the address, which for Ollama usually ends in :" + ollama.Port
			service := exchange.Service{Origin: origin, Local: true, Redact: s.Keys.Redact, AddressFix: fix, KeyFix: fix, ModelFix: fix}
			return fmt.Errorf("nothing was changed: %w", service.Explain(err))
		}
		return servers.Select(ctx, s.setting.Home, address, grant)
	})
	if err != nil {
		return err
	}
	if grant != "" {
		s.Notify("added " + grant + " to network.private_origins in " + s.setting.Home.ConfigFile())
	}
	if u.Scheme == "http" && !egress.Loopback(u.Hostname()) {
		s.Notify("prompts and files go to this server unencrypted, so use it only on a network that you trust")
	}
	if s.asJSON {
		return s.JSON(server)
	}
	s.Printf("Ollama's requests now go to %s\n", address)
	return nil
}
