// Command cordon runs commands in a digest-pinned, rootless container with no network.
package main

import (
	"os"

	"cordon/internal/cli"
)

func main() {
	app := cli.App{Args: os.Args[1:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(app.Main())
}
