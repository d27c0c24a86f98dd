// Command cordon-extra is cordon with the libraries that an ordinary step does not need.
// Cordon hands a command over to it; people do not start it.
package main

import (
	"os"

	"cordon/internal/cli"
	"cordon/internal/enginecli"
	"cordon/internal/imagecli"
)

func main() {
	extra := imagecli.Extra()
	extra.Daemons = enginecli.Daemons
	app := cli.App{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Extra: extra}
	os.Exit(app.Main())
}
