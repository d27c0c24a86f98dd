// Command cordon-extra is cordon with the libraries that an ordinary step does not need.
// Cordon hands a command over to it; people do not start it.
package main

import (
	"os"

	"cordon/internal/cli"
	"cordon/internal/extracli"
)

func main() {
	app := cli.App{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Extra: extracli.New()}
	os.Exit(app.Main())
}
