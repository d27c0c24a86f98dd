// Package journalcli is the `evidence`, `journal`, `receipt` and `trace` commands. Only cordon-extra links it.
package journalcli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/cli"
	"cordon/internal/signkey"
)

// maxKeySize is far more than a key and any text around it.
const maxKeySize = 64 << 10

// withText gives use the text of a file, or of standard input for "-", in UTF-8 with no byte order mark.
func withText(app *cli.App, name string, use func(io.Reader) error) (err error) {
	file := app.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer file.Close()
	}
	return use(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
}

// keyFlag adds --key, and returns a function that reads the key, which is nil without the flag.
func keyFlag(app *cli.App, cmd *cobra.Command) func() (*signkey.Public, error) {
	name := cmd.Flags().String("key", "", "trust the key in the PEM file `PUBLIC`, and not this home's")
	return func() (*signkey.Public, error) {
		if !cmd.Flags().Changed("key") {
			return nil, nil
		}
		return ReadKey(app, *name)
	}
}

// ReadKey reads the public key in a file that the user named.
func ReadKey(app *cli.App, name string) (*signkey.Public, error) {
	var key signkey.Public
	err := withText(app, name, func(file io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(file, maxKeySize))
		if err == nil {
			key, err = signkey.ParsePublic(text)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the key %s: %w; give a file with what `cordon receipt key` prints on the signer's machine", name, err)
	}
	return &key, nil
}
