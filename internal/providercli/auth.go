package providercli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"cordon/internal/cli"
	"cordon/internal/provider/exchange"
	"cordon/internal/provider/keys"
	"cordon/internal/provider/models"
	"cordon/policy"
)

// CompleteAuth makes cmd `cordon auth`.
func CompleteAuth(app *cli.App, cmd *cobra.Command) {
	keyed := []string{policy.Anthropic, policy.OpenAI}
	cmd.AddCommand(
		define(app, takeProvider(&cobra.Command{
			Use: "login PROVIDER", Short: "Store a key for the provider's present address",
			Long:    "Store a key for the provider's present address in the system's keyring.\nThe key comes from a prompt, or from standard input if that is no terminal.",
			Example: "  cordon auth login anthropic\n  pass show openai | cordon auth login openai",
		}, true, keyed...), login),
		define(app, takeProvider(&cobra.Command{Use: "logout PROVIDER", Short: "Remove the provider's stored keys, for every address"}, true, keyed...), logout),
		define(app, takeProvider(&cobra.Command{
			Use: "status [PROVIDER]", Short: "Say where requests would go and with which key, and contact nobody",
			Long: "Say where requests would go and with which key, and contact nobody.\nThe exit status is 1 if PROVIDER needs a key and has none.",
		}, false, models.Names...), status),
	)
}

func login(ctx context.Context, s *session, args []string) error {
	e, err := s.Endpoint(args[0])
	if err = cmp.Or(err, keys.Available(args[0])); err != nil {
		return err
	}
	text, err := s.readKey(ctx, e.Origin)
	if err != nil {
		return fmt.Errorf("read the key: %w", err)
	}
	key, err := keys.Parse(text)
	if err != nil {
		return err
	}
	unchecked := s.record(ctx, "auth", []string{e.URL}, func() error { return s.Try(ctx, e, key) })
	if errors.Is(unchecked, exchange.ErrKeyRefused) || ctx.Err() != nil {
		return fmt.Errorf("nothing was stored: %w", unchecked)
	}
	if err := s.Keys.Set(ctx, e.Login, key); err != nil {
		return err
	}
	if unchecked != nil {
		s.Notify("the key could not be checked: " + unchecked.Error())
	}
	if e.NeedsKey() && e.Variable() != "" {
		s.Notify(policy.KeyVariable(e.Provider) + " is set, and is used instead until you unset it")
	}
	if s.asJSON {
		return s.JSON(map[string]any{"provider": e.Provider, "origin": e.Origin, "checked": unchecked == nil})
	}
	s.Printf("Stored the key for %s\n", e.Origin)
	return nil
}

// readKey reads on another goroutine, so that Ctrl-C at the prompt still leaves the terminal with its echo.
func (s *session) readKey(ctx context.Context, origin string) (string, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(s.Stdin, 2*keys.MaxSize)) }
	if fd := int(s.Stdin.Fd()); term.IsTerminal(fd) {
		state, err := term.GetState(fd)
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(fd, state) }()
		defer fmt.Fprintln(s.Stderr)
		fmt.Fprintf(s.Stderr, "Key for %s (not shown): ", origin)
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return string(text), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func logout(ctx context.Context, s *session, args []string) error {
	logins, err := s.Keys.Logins()
	if err != nil {
		return err
	}
	removed := []keys.Login{}
	for _, l := range slices.DeleteFunc(logins, func(l keys.Login) bool { return l.Provider != args[0] }) {
		if failed := s.Keys.Delete(ctx, l); failed != nil {
			err = errors.Join(err, failed)
		} else if removed = append(removed, l); !s.asJSON {
			s.Printf("Removed the key for %s\n", l.Origin)
		}
	}
	if len(removed) == 0 && err == nil {
		s.Notify("no key is stored for " + args[0])
	}
	if variable := policy.KeyVariable(args[0]); os.Getenv(variable) != "" {
		s.Notify(variable + " is set, and is used until you unset it")
	}
	if s.asJSON {
		return errors.Join(s.JSON(removed), err)
	}
	return err
}

type providerStatus struct {
	Provider string   `json:"provider"`
	URL      string   `json:"url"`
	Allowed  bool     `json:"allowed"`    // by network.mode
	Key      string   `json:"key"`        // "keyring", a variable's name, or ""
	Stored   []string `json:"stored_for"` // origins
}

func status(ctx context.Context, s *session, args []string) error {
	logins, failure := s.Keys.Logins()
	if failure != nil {
		return failure
	}
	all, rows := []providerStatus{}, [][]string{{"PROVIDER", "ADDRESS", "ALLOWED", "KEY"}}
	for _, name := range models.Names {
		if len(args) > 0 && name != args[0] {
			continue
		}
		e, err := s.Endpoint(name)
		if err != nil {
			failure = errors.Join(failure, err)
			continue
		}
		key, err := s.Key(ctx, e)
		if err == nil && len(args) > 0 && e.NeedsKey() && key.Source == "" {
			err = fmt.Errorf("there is no key for %s; %s", e.Origin, e.GiveKey())
		}
		failure = errors.Join(failure, err)
		st := providerStatus{Provider: name, URL: e.URL, Allowed: s.Allows(e), Key: key.Source, Stored: []string{}}
		shown := cmp.Or(key.Source, "none")
		for _, l := range logins {
			if l.Provider != name {
				continue
			}
			if st.Stored = append(st.Stored, l.Origin); l != e.Login || key.Source != keys.Keyring {
				shown += "; the one stored for " + l.Origin + " is not in use"
			}
		}
		all = append(all, st)
		rows = append(rows, []string{name, e.URL, map[bool]string{true: "yes", false: "no"}[st.Allowed], shown})
	}
	if s.asJSON {
		return errors.Join(s.JSON(all), failure)
	}
	return errors.Join(s.Table(rows), failure)
}
